/* Whether an event had completed, from the driver's memory. After a fault cuEventQuery returns only
 * the error, but the counters that it would have compared are still there. Nothing is written, no
 * read can fault, and no CUDA call is made. */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum completion {
    COMPLETION_UNKNOWN,
    COMPLETION_PENDING,
    COMPLETION_DONE
};

/* What the readings so far say about their own worth. It starts zeroed. */
struct event_proof {
    bool has_launch, knows_phases, knows_values, is_refuted;
    size_t channel_offset; /* of a channel's progress, once found */
    unsigned searches;
};

/* The later events of a stream, which an earlier one must agree with. It starts zeroed. */
struct later_events {
    bool has_done;
    uint64_t channel, value;
};

/* Takes a stream's events from the newest to the oldest. They are events without timing. */
enum completion event_memory_read(struct event_proof *proof, struct later_events *later,
                                  CUevent event);

/* Tests the reading against an event that CUDA has called complete. */
void event_memory_check(struct event_proof *proof, CUevent completed);

/* No reading is to be used unless this holds after the last. */
bool event_memory_is_believed(const struct event_proof *proof);
