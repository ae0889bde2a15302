/* When in the program work was submitted: its NVTX ranges, and its count from the same stack. */
#pragma once

#include "trace/events.h"

/* Returns N for the Nth launch from the stack. */
uint64_t count_repeat(uint32_t stack);

/* Records the event, which it takes over, and returns a handle for its ranges. Only the latest
 * 16,384 handles are remembered. */
uint32_t record_ranges(struct ranges_event *event);

struct occasion_note {
    uint64_t repeat;
    uint32_t ranges; /* a handle, or 0 for none */
};

/* For work or a call that is to be part of a finding. Returns the size of what it wrote. */
size_t record_occasion(struct origin origin, struct occasion_note note);
