/* The program's streams, how far each has got, and which waits for which. Everything here needs
 * the lock, but for the handlers. */
#pragma once

#include "base/map.h"
#include "tracer/model/call.h"
#include "tracer/model/markers.h"

/* Positions in a stream are the sequence numbers of its work. */
struct stream {
    uint32_t id;
    uint32_t kind; /* enum stream_kind */
    CUstream handle;
    struct context *context;
    CUcontext green; /* null for the context's own */
    struct marker_slot slot;

    uint64_t last_sequence, last_launch, finished;
    uint64_t launches, launches_counted; /* the latter by syncs */
    uint32_t calls;                      /* threads that are submitting work to it now */
    uint32_t queries;                    /* the tracer's own, which its destruction waits for */
    bool is_gone;                        /* destroyed, but its work may go on */

    uint64_t marker_wanted; /* behind this work */
    uint64_t marker_newest; /* being queued, or queued */
    uint64_t marker_queued, marker_seen;
    uint32_t unmarked;        /* pieces of work since the last marker */
    uint32_t expects_overlap; /* counts down the work since a programmatic dependent launch */
    bool is_marking, refuses_markers;
    bool has_waited;        /* for an event, since its last work */
    bool needs_fence;       /* only a marker can tell when that wait is over */
    uint64_t context_waits; /* those of its context that it has had a fence for */

    uint64_t backlog; /* at most this many graph nodes, or their like, are unfinished */
    uint64_t finished_at_last_wait, waiting_since;

    uint64_t reported_marker, reported_finished;
    uint32_t unreported;           /* pieces of work */
    uint64_t noted_default_marker; /* the default stream's, in a dependency of this one */
    uint64_t noted_own_marker;     /* this one's, in a dependency of the default stream */
};

/* id -> struct stream, for those that exist or have unfinished work. */
extern struct map streams;

static inline bool stream_is_blocking(const struct stream *stream)
{
    return stream->kind == STREAM_BLOCKING || stream->kind == STREAM_PER_THREAD;
}

static inline bool stream_orders_with_default(const struct stream *stream)
{
    return stream->kind == STREAM_DEFAULT || stream_is_blocking(stream);
}

/* Sequence numbers count the work of all streams. */
uint64_t streams_last_sequence(void);
uint64_t stream_take_sequence(struct stream *stream);

/* On any stream but this one, which may be null. */
bool context_has_unfinished_work(const struct context *context, const struct stream *except);

/* The context that a call's stream belongs to, which need not be the current one. */
CUcontext stream_context_of(const struct cuda_call *call);

/* Null if the call's stream has had no work. */
struct stream *stream_find(const struct thread *thread, const struct cuda_call *call);

/* Defines the call's stream on first use. It takes the lock, and returns with it held. Null if
 * there is no usable context. */
struct stream *stream_for_and_lock(const struct thread *thread, const struct cuda_call *call);

/* Notes that work up to `finished` is done, unless an unwritten marker says otherwise, and records
 * any progress. */
void stream_advance(struct stream *stream, uint64_t finished);

/* Records every stream's progress, and lets go of those that are gone and finished. */
void streams_advance(void);

/* Records what the stream's next work waits for through the default stream. */
void stream_note_implicit_order(struct stream *stream);

/* Records that the stream's next work waits for another's marker. Returns false if that is not
 * certain. */
bool stream_note_dependency(const struct stream *stream, struct stream *other, uint64_t marker);

/* Before the stream's next work: wants a marker behind its waits, if one of them calls for it. */
void stream_want_fence(struct stream *stream);

/* Asks the driver whether the stream is idle. It lets go of the lock meanwhile. */
CUresult stream_query(struct stream *stream);

void streams_thread_ended(uint32_t thread);
void streams_context_destroyed(CUcontext handle);
void streams_release_all(const struct context *context);

extern const struct handlers CREATE_STREAM, DESTROY_STREAM;
