/* One stream's record. Positions in a stream are the sequence numbers of its work. */
#pragma once

#include "trace/queue.h"
#include "tracer/guard/locks.h"
#include "tracer/model/arguments.h"
#include "tracer/model/contexts.h"

/* A stream's record is reused and never freed, so a reference can always be checked. */
struct stream_ref {
    struct stream *stream;
    uint32_t id;
};

struct dependency {
    uint64_t after; /* it holds back work with a higher sequence number */
    struct stream_ref other;
    uint64_t marker;
};

enum stream_list {
    BUSY_STREAMS,
    UNCOUNTED_STREAMS,
    STREAM_LISTS
};

/* The plain members need the lock, and the atomic ones can be read without it. */
struct stream {
    struct lock lock;
    _Atomic uint32_t id; /* 0 once it has been released */
    _Atomic uint64_t marker_seen, finished;

    /* These stay as they are until its next use. */
    uint32_t kind; /* enum stream_kind */
    CUstream handle;
    struct context *context;
    CUcontext green; /* null for the context's own */

    /* From here on it is zeroed for that. */
    struct marker_slot slot;                                    /* for written markers */
    struct event_markers events;                                /* for the others */
    _Atomic uint64_t last_sequence, launches, launches_counted; /* the last by syncs */
    uint64_t last_launch;
    _Atomic uint32_t submitters; /* threads that are submitting work to it now */
    _Atomic uint32_t queries;    /* the tracer's own, which its destruction waits for */
    _Atomic bool is_gone;        /* destroyed, but its work may go on */

    uint64_t marker_wanted; /* behind this work */
    uint64_t marker_newest; /* being queued, or queued */
    _Atomic uint64_t marker_queued;
    uint32_t unmarked;        /* pieces of work since the last marker */
    uint32_t expects_overlap; /* counts down the work since a programmatic dependent launch */
    bool has_markers, is_marking, refuses_markers;

    /* What was last learnt of its events: the first that had not been reached, if that is above the
     * last that had. */
    _Atomic uint64_t marker_unreached, unreached_at_fault;

    /* The last marker that a launch is behind. No later launch starts before that one has. */
    _Atomic uint64_t overlap_floor;

    bool has_waited;        /* for an event, since its last work */
    bool needs_fence;       /* only a marker can tell when that wait is over */
    uint64_t context_waits; /* those of its context that it has had a fence for */
    ARRAY(struct dependency) dependencies;
    _Atomic uint64_t noted_default_marker; /* the default stream's, in a dependency of this one */
    _Atomic uint64_t noted_own_marker;     /* this one's, in a dependency of the default stream */

    struct queue queue; /* its progress is that which the trace has */
    struct argument_list arguments;
    uint32_t unreported, unqueried; /* pieces of work */

    uint64_t backlog; /* at most this many graph nodes, or their like, are unfinished */
    uint64_t finished_at_last_wait, waiting_since;

    _Atomic size_t places[STREAM_LISTS]; /* in the table's lists, from 1; the table's own */
    _Atomic uint32_t idle_visits;        /* since its last work; likewise */
};

static inline struct stream_ref stream_ref_to(struct stream *stream)
{
    return (struct stream_ref){stream, stream ? stream->id : 0};
}

static inline bool stream_is_blocking(const struct stream *stream)
{
    return stream->kind == STREAM_BLOCKING || stream->kind == STREAM_PER_THREAD;
}

static inline bool stream_orders_with_default(const struct stream *stream)
{
    return stream->kind == STREAM_DEFAULT || stream_is_blocking(stream);
}

static inline bool stream_has_unfinished_work(const struct stream *stream)
{
    return stream->finished < stream->last_sequence;
}
