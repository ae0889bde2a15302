/* From readings of a printf buffer's counters to what was written and lost. */
#pragma once

#include "trace/events.h"

enum {
    PRINTF_RECORD_SIZE = 256
};

/* Sizes are bytes of the device buffer. */
struct printf_figures {
    uint64_t written, peak, lost, lines, text_bytes;
    bool unmeasured;   /* there was output whose sizes are unknown */
    bool loss_inexact; /* more may have been lost */
};

void printf_figures_add(struct printf_figures *sum, struct printf_figures more);
struct printf_figures printf_figures_of_drain(const struct printf_drain_event *drain);
struct printf_figures printf_figures_of_output(const struct printed_event *printed);

struct printf_position {
    uint64_t capacity;
    uint64_t surely_read, at_most_read; /* bounds on how far the driver has printed */
};

/* Fills in the drain's figures from its readings, and moves the position on. */
void printf_measure(struct printf_position *position, struct printf_drain_event *drain);
