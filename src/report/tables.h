/* The tables of a text report: launches by kernel and call site, and the longest syncs. */
#pragma once

#include "present/describe.h"

enum {
    SHAPES_KEPT = 3,
    SYNCS_KEPT = 5
};

struct site_row {
    uint64_t launches;
    struct work_event shapes[SHAPES_KEPT];
    size_t shape_count; /* one more than are kept means "and others" */
    uint64_t printf_bytes;
    bool printf_shared; /* other kernels could have written some of those bytes */
    bool printf_unknown;
};

/* A zeroed one is empty. */
struct process_tables {
    struct map sites; /* site -> struct site_row */
    struct sync_event longest[SYNCS_KEPT];
};

struct report;

/* The diagnosis must have seen the event. */
void tables_feed(struct process_tables *tables, const struct view *view,
                 const struct diagnosis *diagnosis, const struct event *event);
void tables_free(struct process_tables *tables);

/* Both tables, over all processes. */
void tables_describe(struct text *out, const struct report *report);
