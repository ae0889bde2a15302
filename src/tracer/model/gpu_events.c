#include "tracer/model/gpu_events.h"

#include "cuda/driver.h"
#include "tracer/calls/work.h"
#include "tracer/guard/guard.h"
#include "tracer/model/captures.h"
#include "tracer/model/contexts.h"
#include "tracer/model/doubt.h"
#include "tracer/model/streams.h"

struct gpu_event {
    struct stream_point point;
    uint64_t version; /* changes as each call that records it begins */
    uint32_t recorders;
    bool is_in_graph;
    bool is_shared; /* with another process or API */
};

static struct map events; /* CUevent -> struct gpu_event */
static uint64_t versions;

struct stream_point event_point(CUevent event)
{
    const struct gpu_event *known = MAP_FIND(&events, event);
    bool is_certain = known && known->point.version == known->version && !known->is_in_graph &&
                      !known->is_shared && !model_is_doubted();
    return is_certain ? known->point : (struct stream_point){0};
}

bool event_is_still_at(CUevent event, const struct stream_point *point)
{
    return point->version && event_point(event).version == point->version;
}

void event_record_begins(CUevent event)
{
    struct gpu_event *known = event ? MAP_INSERT(&events, event, struct gpu_event) : NULL;
    if (known) {
        known->version = ++versions;
        known->recorders++;
    }
}

void event_record_ends(CUevent event)
{
    struct gpu_event *known = MAP_FIND(&events, event);
    if (known && known->recorders)
        known->recorders--;
}

void event_given_to_graph(CUevent event)
{
    MAP_INSERT(&events, event, struct gpu_event)->is_in_graph = true;
}

/* Returns with the lock held. */
static struct stream_point point_of_stream_and_lock(const struct thread *thread,
                                                    const struct cuda_call *call)
{
    bool captured = stream_is_capturing(call->details.stream);
    tracer_lock();
    const struct stream *stream = captured ? NULL : stream_find(thread, call);
    if (!stream)
        return (struct stream_point){0};
    return (struct stream_point){.stream = stream->id,
                                 .sequence = stream->last_sequence,
                                 .launches = stream->launches,
                                 .marker = stream->marker_queued,
                                 .is_exact = stream->marker_queued == stream->last_sequence &&
                                             !stream->has_waited &&
                                             stream->context_waits == stream->context->waits};
}

static void before_stream_query(struct thread *thread, const struct cuda_call *call)
{
    thread->event_point = point_of_stream_and_lock(thread, call);
    tracer_unlock();
}

static void before_using_event(struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    thread->event_point = event_point(call->details.handle);
    tracer_unlock();
}

static void after_query(struct thread *thread, const struct cuda_call *call)
{
    if (!call->succeeded)
        return;
    tracer_lock();
    const struct stream_point *point = &thread->event_point;
    struct stream *stream = MAP_FIND(&streams, point->stream);
    if (stream && stream->finished < point->sequence &&
        (!call->details.handle || event_is_still_at(call->details.handle, point)))
        stream_advance(stream, point->sequence);
    tracer_unlock();
}

static void before_recording(struct thread *thread, const struct cuda_call *call)
{
    thread->event_point = point_of_stream_and_lock(thread, call);
    event_record_begins(call->details.handle);
    const struct gpu_event *known = MAP_FIND(&events, call->details.handle);
    /* Of two calls at once, either may have the last say. */
    if (known && known->recorders == 1 && thread->event_point.stream)
        thread->event_point.version = known->version;
    tracer_unlock();
}

static void after_recording(struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    event_record_ends(call->details.handle);
    struct gpu_event *known = MAP_FIND(&events, call->details.handle);
    if (known && call->succeeded)
        known->point = thread->event_point;
    tracer_unlock();
}

static void around_recording_context(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    tracer_lock();
    (call->has_returned ? event_record_ends : event_record_begins)(call->details.events[0]);
    tracer_unlock();
}

static bool is_shared(CUevent event)
{
    tracer_lock();
    const struct gpu_event *known = MAP_FIND(&events, event);
    bool shared = known && known->is_shared;
    tracer_unlock();
    return shared;
}

/* A wait for something outside the process is work, since nothing else could be named if it hangs.
 */
static void note_wait_as_work(struct thread *thread, const struct cuda_call *call, CUstream stream,
                              CUcontext context)
{
    struct cuda_call wait = *call;
    wait.context = context;
    wait.details = (struct details){WORK_WAIT, .stream = stream};
    (call->has_returned ? SUBMIT_WORK.exit : SUBMIT_WORK.enter)(thread, &wait);
}

static void before_waiting(struct thread *thread, const struct cuda_call *call)
{
    before_using_event(thread, call);
    if (is_shared(call->details.handle))
        note_wait_as_work(thread, call, call->details.stream, call->context);
}

static void after_waiting(struct thread *thread, const struct cuda_call *call)
{
    if (thread->submission.stream) {
        note_wait_as_work(thread, call, call->details.stream, call->context);
        return;
    }
    if (!call->succeeded || stream_is_capturing(call->details.stream))
        return;
    struct stream *stream = stream_for_and_lock(thread, call);
    const struct stream_point *point = &thread->event_point;
    struct stream *other = MAP_FIND(&streams, point->stream);
    if (stream) {
        bool is_noted = other && event_is_still_at(call->details.handle, point) &&
                        stream_note_dependency(stream, other, point->marker);
        stream->needs_fence |= !is_noted || !point->is_exact || other->context != stream->context;
        /* The wait also holds the streams that follow this one through the default stream. */
        stream->context->waits +=
            stream->needs_fence && stream_orders_with_default(stream) && contexts.all.count > 1;
        stream->has_waited = true;
    }
    tracer_unlock();
}

static void after_context_waits(struct thread *thread, const struct cuda_call *call)
{
    CUcontext named = call->details.handle;
    if (!call->succeeded ||
        (call->details.green && driver.cuCtxFromGreenCtx(&named, call->details.green)))
        return;
    tracer_lock();
    CUcontext handle = named ? context_around(named) : call->context;
    tracer_unlock();
    struct context *context = context_for(handle);
    if (!context)
        return;
    if (is_shared(call->details.events[0])) {
        struct cuda_call entry = *call;
        entry.has_returned = false;
        note_wait_as_work(thread, &entry, EVERY_STREAM, handle);
        note_wait_as_work(thread, call, EVERY_STREAM, handle);
    }
    tracer_lock();
    context->waits++;
    tracer_unlock();
}

static void after_sharing(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    tracer_lock();
    if (call->succeeded)
        MAP_INSERT(&events, call->details.handle, struct gpu_event)->is_shared = true;
    tracer_unlock();
}

static void before_destroying(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    tracer_lock();
    struct gpu_event *known = MAP_FIND(&events, call->details.handle);
    if (known)
        map_remove(&events, known);
    tracer_unlock();
}

const struct handlers QUERY_STREAM = {before_stream_query, after_query};
const struct handlers QUERY_EVENT = {before_using_event, after_query};
const struct handlers RECORD_EVENT = {before_recording, after_recording};
const struct handlers RECORD_CONTEXT = {around_recording_context, around_recording_context};
const struct handlers WAIT_FOR_EVENT = {before_waiting, after_waiting};
const struct handlers CONTEXT_WAITS_FOR_EVENT = {.exit = after_context_waits};
const struct handlers SHARE_EVENT = {.exit = after_sharing};
const struct handlers DESTROY_EVENT = {.enter = before_destroying};
