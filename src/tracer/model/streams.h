/* One stream: how far it has got, and what it waits for. Positions in it are the sequence numbers
 * of its work. */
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
    struct marker_slot slot;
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
    bool is_marking, refuses_markers;

    bool has_waited;        /* for an event, since its last work */
    bool needs_fence;       /* only a marker can tell when that wait is over */
    uint64_t context_waits; /* those of its context that it has had a fence for */
    ARRAY(struct dependency) dependencies;
    _Atomic uint64_t noted_default_marker; /* the default stream's, in a dependency of this one */
    _Atomic uint64_t noted_own_marker;     /* this one's, in a dependency of the default stream */

    struct queue queue; /* its progress is that which the trace has */
    struct kept_arguments arguments;
    uint32_t unreported; /* pieces of work */

    uint64_t backlog; /* at most this many graph nodes, or their like, are unfinished */
    uint64_t finished_at_last_wait, waiting_since;

    _Atomic size_t places[STREAM_LISTS]; /* in the table's lists, from 1; the table's own */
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

/* True too if the stream has been released. */
bool stream_has_finished(struct stream_ref ref, uint64_t sequence);

/* Gives the work its sequence number, and its launch number if it is to have one, and records it.
 */
void stream_add_work(struct stream *stream, struct queued_work *queued, bool is_launch)
    NEEDS(stream->lock);

/* The sequence number of the last marker that the GPU has written. */
uint64_t stream_read_marker(struct stream *stream) NEEDS(stream->lock);

/* Queueing a marker calls CUDA, so it takes two steps. The first returns the value for the second,
 * or 0 if there is nothing to do or another thread is doing it. */
uint64_t stream_claim_marker(struct stream *stream) NEEDS(stream->lock);
void stream_queue_marker(struct stream *stream, uint64_t claimed);

/* Notes that work up to `finished` is done, unless an unwritten marker says otherwise, and records
 * any progress. Returns whether there was some. */
bool stream_advance(struct stream *stream, uint64_t finished) NEEDS(stream->lock);

/* Likewise, unless the stream has been released. */
void stream_advance_to(struct stream_ref ref, uint64_t finished);

/* Records that the stream's next work waits for another's marker. Returns false if that is not
 * certain. */
bool stream_note_dependency(struct stream *stream, struct stream_ref other, uint64_t marker)
    NEEDS(stream->lock);

/* Before the stream's next work: wants a marker behind its waits, if one of them calls for it. */
void stream_want_fence(struct stream *stream) NEEDS(stream->lock);

void stream_list_work(struct stream *stream, struct work_list *list, enum work_choice choice)
    NEEDS(stream->lock);

/* After a fault, no earlier work will be seen to finish. */
void stream_forget_work(struct stream *stream) NEEDS(stream->lock);

/* Writes its unfinished launches again, with `record` or `record_kept`. If there are more than
 * `most`, it writes the oldest and the very last. */
void stream_restate(struct stream *stream, size_t most, void (*write)(const struct event *))
    NEEDS(stream->lock);

/* The last work before a stall, if nothing has finished since; else 0. */
uint64_t streams_hung_through(void);
void streams_note_stall(void);

/* Once a fault's suspects are listed. Earlier markers may never be written, so a wait for one no
 * longer rules out any work. */
void streams_note_fault(void);
