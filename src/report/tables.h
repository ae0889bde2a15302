/* The tables of a report: launches by kernel and call site, and the longest syncs. */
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
    ARRAY(struct site_row) sites; /* by id; 0 stands for any that the trace does not define */
    struct sync_event longest[SYNCS_KEPT];
};

/* One kernel and call site, over all processes. */
struct merged_row {
    struct text title; /* "fill at main (app.cu:31)" */
    size_t name_length;
    struct text shapes; /* each after a space */
    size_t shape_count;
    struct site_row sum;
};

/* The most launched come first. */
struct launch_table {
    ARRAY(struct merged_row) rows;
};

struct report;

/* The diagnosis must have seen the event. */
void tables_feed(struct process_tables *tables, const struct view *view,
                 const struct diagnosis *diagnosis, const struct event *event);
void tables_free(struct process_tables *tables);

struct launch_table launch_table_of(const struct report *report);
void launch_table_free(struct launch_table *table);

/* "2,560", "<= 2,560", "unknown" or "-" */
struct phrase printf_bytes_of(const struct merged_row *row);

/* Both tables as text, over all processes. */
void tables_describe(struct text *out, const struct report *report);
