/* The log of launches and syncs, live or replayed, with its filters. */
#pragma once

#include "present/describe.h"

union logged_event {
    struct event head;
    struct work_event work;
    struct refusal_event refusal;
    struct sync_event sync;
};

struct logged_shape {
    uint32_t site;
    struct dim grid;
    uint32_t shared_bytes;
};

/* A zeroed log is ready. */
struct event_log {
    struct logged_shape last_shapes[512]; /* by site, modulo their count */
    struct map seen_ids, seen_lines;
    size_t lines, copies;
    ARRAY(union logged_event) history; /* a ring of the last N */
    size_t history_next;
};

/* The work that an event tells of, accepted or refused; else null. */
const struct work_event *work_in(const struct event *event);

bool process_passes_filter(const struct options *options, const struct catalog *catalog);

/* Events that the kernel and stream filters do not apply to pass. */
bool event_passes_filters(const struct view *view, const struct event *event);

/* Adds the event's line to `out`, if it gets one. The diagnosis must have seen the event. */
void log_feed(struct event_log *log, const struct view *view, const struct diagnosis *diagnosis,
              const struct event *event, struct text *out);

bool log_may_show_more(const struct event_log *log, const struct options *options);

/* The last N events, indented to follow a finding. */
void log_history(const struct event_log *log, const struct view *view, struct text *out);

/* "#1 fill(int*, int) <<<(4,1,1), (64,1,1)>>> on stream 2 at main (app.cu:31)" */
void log_work(struct text *out, const struct view *view, const struct work_event *work);

void log_free(struct event_log *log);
