/* The counters of a device printf buffer. No API reports its use, so they are found in the driver's
 * memory, checked before they are trusted, and never written. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Bytes ever written, by each counter; UNKNOWN if they fail their checks. */
struct ring_reading {
    int64_t low, high;
};

struct ring_reading printf_ring_read(uintptr_t counters, uint64_t capacity);

/* 0 unless exactly one place that is not taken looks like them. */
uintptr_t printf_ring_find(uint64_t capacity, bool (*is_taken)(uintptr_t counters));
