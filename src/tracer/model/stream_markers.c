#include "tracer/model/stream_markers.h"

#include "cuda/driver.h"
#include "trace/errors.h"
#include "tracer/model/context_use.h"

#include <stdatomic.h>

enum {
    WORK_A_QUERY = 128,     /* a stream needs so many more events than it has unfinished work */
    WORK_A_FIRST_QUERY = 16 /* until one has finished, for a later reading to be tested against */
};

void stream_markers_begin(struct stream *stream)
{
    struct context *context = stream->context;
    if (stream->kind == STREAM_UNKNOWN || !context->has_markers)
        return;
    if (markers_are_written())
        stream->slot = markers_take(&context->markers, 1);
    stream->has_markers = !markers_are_written() || stream->slot.host;
    if (!stream->has_markers)
        markers_are_missing("a context has more streams than slots for markers");
}

void stream_markers_end(struct stream *stream)
{
    struct context *context = stream->context;
    if (!context->destroyed)
        markers_return(&context->markers, stream->slot);
    event_markers_free(&stream->events, context->destroyed ? NULL : &context->events);
    stream->slot.host = NULL;
    stream->has_markers = false;
    stream->marker_unreached = stream->unreached_at_fault = 0;
}

/* ---- Reading ---- */

void stream_note_reached(struct stream *stream, uint64_t marker)
{
    if (marker <= stream->marker_seen)
        return;
    struct context *context = stream->context;
    uint64_t newest = context->newest_marker_seen;
    while (marker > newest &&
           !atomic_compare_exchange_weak(&context->newest_marker_seen, &newest, marker))
        continue;
    context->advances++;
    stream->marker_seen = marker;
    event_markers_reach(&stream->events, marker);
}

uint64_t stream_read_marker(struct stream *stream)
{
    /* The slot holds the low half of a number that is at most the newest marker's. */
    uint32_t low = stream->slot.host ? __atomic_load_n(stream->slot.host, __ATOMIC_ACQUIRE) : 0;
    if (stream->slot.host && low != (uint32_t)stream->marker_seen)
        stream_note_reached(stream,
                            stream->marker_newest - ((uint32_t)stream->marker_newest - low));
    return stream->marker_seen;
}

uint64_t stream_furthest_marker(const struct stream *stream, bool at_fault)
{
    uint64_t unreached = at_fault ? stream->unreached_at_fault : stream->marker_unreached;
    uint64_t seen = stream->marker_seen;
    return markers_are_written() ? seen : unreached > seen ? unreached - 1 : UINT64_MAX;
}

static void refuse_markers(struct stream *stream, CUresult result) NEEDS(stream->lock)
{
    stream->refuses_markers = true;
    if (!error_kills_context((int)result) && result != CUDA_ERROR_DEINITIALIZED)
        markers_are_missing("the driver refused a marker on a stream");
}

/* The newest, and then by halves. The event may have been used again since it was chosen, but only
 * if its marker was reached, and then neither answer misleads. Returns the first that has not been
 * reached, or 0. */
static uint64_t find_unreached(struct stream_ref ref, struct event_marker asked)
{
    struct stream *stream = ref.stream;
    uint64_t unreached = 0;
    while (asked.event) {
        CUresult result = driver.cuEventQuery(asked.event);
        bool is_answer = result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY;
        unreached = result == CUDA_ERROR_NOT_READY ? asked.sequence : is_answer ? unreached : 0;
        lock_take(&stream->lock);
        bool is_same = stream->id == ref.id;
        if (is_same && result == CUDA_SUCCESS)
            stream_note_reached(stream, asked.sequence);
        else if (is_same && !is_answer && !error_kills_context((int)result))
            refuse_markers(stream, result);
        asked = event_markers_middle(&stream->events, is_same ? unreached : 0);
        lock_release(&stream->lock);
    }
    return unreached;
}

/* Its event is null if none is pending. */
static struct event_marker newest_pending(struct stream_ref ref, const struct context **context)
{
    struct stream *stream = ref.stream;
    lock_take(&stream->lock);
    *context = stream->context;
    struct event_marker newest = stream->id == ref.id && event_markers_pending(&stream->events)
                                     ? *ARRAY_LAST(&stream->events.list)
                                     : (struct event_marker){0};
    lock_release(&stream->lock);
    return newest;
}

static void note_unreached(struct stream_ref ref, uint64_t marker)
{
    struct stream *stream = ref.stream;
    lock_take(&stream->lock);
    if (stream->id == ref.id) {
        stream->marker_unreached = marker;
        stream->unqueried = 0;
    }
    lock_release(&stream->lock);
}

void stream_query_events_of(const struct stream_ref *refs, size_t count)
{
    struct context_use use;
    const struct context *entered = NULL, *context;
    for (size_t i = 0; i < count; i++) {
        struct event_marker newest = newest_pending(refs[i], &context);
        if (newest.event && context != entered) {
            if (entered)
                context_leave(&use);
            entered = !context->dead && context_enter(&use, context->handle) ? context : NULL;
        }
        /* A new context may have the handle of this one, whose events have ended with it. */
        bool can_ask = entered && context == entered && !entered->destroyed;
        note_unreached(refs[i], can_ask ? find_unreached(refs[i], newest) : 0);
    }
    if (entered)
        context_leave(&use);
}

void stream_query_events(struct stream_ref ref)
{
    if (!markers_are_written() && ref.stream->marker_seen < ref.stream->marker_queued)
        stream_query_events_of(&ref, 1);
}

/* ---- Queueing ---- */

/* One thread at a time queues a stream's markers, so their values only ever rise. */
struct event_marker stream_claim_marker(struct stream *stream)
{
    stream->marker_wanted = stream->last_sequence;
    if (stream->is_marking || !stream->has_markers || stream->refuses_markers ||
        stream->marker_wanted <= stream->marker_queued)
        return (struct event_marker){0};
    stream->is_marking = true;
    stream->marker_newest = stream->marker_wanted;
    return (struct event_marker){event_markers_reuse(&stream->events), stream->marker_newest};
}

static CUresult put_on_stream(const struct stream *stream, struct event_marker *marker)
{
    struct context *context = stream->context;
    if (markers_are_written())
        return driver.cuStreamWriteValue32(stream->handle, stream->slot.device,
                                           (cuuint32_t)marker->sequence, 0);
    CUresult result = marker->event
                          ? CUDA_SUCCESS
                          : event_pool_take(&context->events, context->handle, &marker->event);
    return result ? result : driver.cuEventRecord(marker->event, stream->handle);
}

static void note_queued(struct stream *stream, struct event_marker marker) NEEDS(stream->lock)
{
    if (marker.event) {
        event_markers_add(&stream->events, marker);
        stream->unqueried += stream->unmarked ? stream->unmarked : 1;
    }
    atomic_store_explicit(&stream->marker_queued, marker.sequence, memory_order_release);
    stream->unmarked = 0;
    if (stream_is_blocking(stream) && !stream->context->blocking_stream_marked)
        stream->context->blocking_stream_marked = true;
}

/* Other threads may want a later marker meanwhile, and get one more. */
void stream_queue_marker(struct stream *stream, struct event_marker claimed)
{
    bool query_is_due = false;
    for (bool is_first = true; claimed.sequence; is_first = false) {
        CUresult result = put_on_stream(stream, &claimed);
        lock_take(&stream->lock);
        stream->is_marking = false;
        if (result == CUDA_SUCCESS)
            note_queued(stream, claimed);
        else
            refuse_markers(stream, result);
        query_is_due =
            stream->unqueried >= (stream->marker_seen ? WORK_A_QUERY : WORK_A_FIRST_QUERY);
        claimed = is_first && stream->marker_wanted > claimed.sequence ? stream_claim_marker(stream)
                                                                       : (struct event_marker){0};
        lock_release(&stream->lock);
    }
    if (query_is_due)
        stream_query_events(stream_ref_to(stream));
}
