/* Format 1 met its size limit by putting these in the place of its oldest events. */
#pragma once

#include "trace/events.h"

enum checkpoint_flag {
    CHECKPOINT_PRINTF_UNMEASURED = 1,
    CHECKPOINT_PRINTF_LOSS_INEXACT = 2,
    CHECKPOINT_FAULT = 4,
    CHECKPOINT_STALL = 8,
};

/* The totals so far, which replace those of the events before it. */
struct checkpoint_event {
    struct event head;
    uint32_t flags;
    uint64_t time;
    uint64_t events, launches, syncs;
    uint64_t printf_written, printf_peak, printf_lost, printed_lines, printed_bytes;
};
EVENT_SIZE_IS(checkpoint_event, 80);

/* Bounds on how far the driver has printed a context's buffer. */
struct printf_position_event {
    struct event head;
    uint32_t context;
    uint64_t surely_read, at_most_read;
};
EVENT_SIZE_IS(printf_position_event, 24);

enum finding_flag {
    FINDING_IS_ERROR = 1,
    FINDING_REPEATABLE = 2,
    FINDING_READABLE = 4
};

/* A finding so far. Its launches and texts follow. */
struct finding_event {
    struct event head;
    uint32_t kind;
    uint64_t time, count;
    int32_t error;
    uint32_t flags;
    uint32_t label; /* string */
    uint32_t reserved;
};
EVENT_SIZE_IS(finding_event, 40);

struct finding_launch_event {
    struct event head;
    uint32_t label; /* string */
    struct work_event work;
};
EVENT_SIZE_IS(finding_launch_event, 72);

enum finding_part {
    PART_CAUSE = 1,
    PART_MESSAGE,
    PART_HELP,
    PART_NOTICED,
    PART_NOTE,
    PART_ARGUMENT_TYPE, /* of the latest launch; its value follows */
    PART_ARGUMENT_VALUE,
};

struct finding_text_event {
    struct event head;
    uint32_t part;
    uint32_t stack;
    uint32_t reserved;
    char text[]; /* ends in at least one zero byte */
};
EVENT_SIZE_IS(finding_text_event, 16);
