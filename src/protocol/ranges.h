/* A thread's NVTX ranges. libtrace.so keeps them, since they may open before CUDA starts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NVTX_VARIABLE "NVTX_INJECTION64_PATH"

enum {
    MOST_RANGES = 32,
    RANGE_BYTES = 1024,
    LONGEST_RANGE_NAME = 119
};

/* Only its thread writes it. It is reused and never freed. */
struct thread_ranges {
    _Atomic uint64_t version; /* rises with each change */
    uint32_t count, size;
    char names[RANGE_BYTES]; /* each ends in a zero byte; outermost first */

    /* The rest is libtrace.so's own. */
    const void *domains[MOST_RANGES];
    uint64_t unkept; /* inner ones for which there was no room */
    _Atomic bool is_taken;
    struct thread_ranges *older;
};

/* In a thread's own storage. Null until its first range. */
typedef struct thread_ranges *_Atomic ranges_slot;
