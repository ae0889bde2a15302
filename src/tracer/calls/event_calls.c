/* The calls that record, query and wait for events, and the query of a stream. */
#include "cuda/driver.h"
#include "tracer/calls/handlers.h"
#include "tracer/checks/checks.h"
#include "tracer/model/captures.h"
#include "tracer/model/context_setup.h"
#include "tracer/model/gpu_events.h"
#include "tracer/model/stream_table.h"

static struct stream_point point_of_stream(struct thread *thread, const struct cuda_call *call)
{
    struct stream *stream =
        stream_is_capturing(call->details.stream) ? NULL : stream_find(thread, call);
    if (!stream)
        return (struct stream_point){0};
    lock_take(&stream->lock);
    struct stream_point point = {.stream = stream_ref_to(stream),
                                 .context = stream->context,
                                 .sequence = stream->last_sequence,
                                 .launches = stream->launches,
                                 .marker = stream->marker_queued,
                                 .is_exact = stream->marker_queued == stream->last_sequence &&
                                             !stream->has_waited &&
                                             stream->context_waits == stream->context->waits};
    lock_release(&stream->lock);
    return point;
}

static void before_stream_query(struct thread *thread, const struct cuda_call *call)
{
    thread->event_point = point_of_stream(thread, call);
}

static void before_using_event(struct thread *thread, const struct cuda_call *call)
{
    thread->event_point = event_point(call->details.handle);
}

static void after_query(struct thread *thread, const struct cuda_call *call)
{
    const struct stream_point *point = &thread->event_point;
    if (call->succeeded && point->stream.id &&
        !stream_has_finished(point->stream, point->sequence) &&
        (!call->details.handle || event_is_still_at(call->details.handle, point)))
        stream_advance_to(point->stream, point->sequence);
    if (checks_are_on() && call->succeeded)
        checks_after_wait(point->stream);
}

static void before_recording(struct thread *thread, const struct cuda_call *call)
{
    thread->event_point = point_of_stream(thread, call);
    uint64_t version = event_record_begins(call->details.handle);
    thread->event_point.version = thread->event_point.stream.id ? version : 0;
}

static void after_recording(struct thread *thread, const struct cuda_call *call)
{
    if (checks_are_on() && call->succeeded && thread->event_point.version)
        checks_event_recorded(thread->event_point.stream.stream, call->details.handle);
    event_record_ends(call->details.handle, call->succeeded ? &thread->event_point : NULL);
}

static void around_recording_context(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    if (call->has_returned)
        event_record_ends(call->details.events[0], NULL);
    else
        event_record_begins(call->details.events[0]);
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
    if (event_is_shared(call->details.handle))
        note_wait_as_work(thread, call, call->details.stream, call->context);
}

static void note_wait(struct stream *stream, const struct stream_point *point, bool is_certain)
{
    lock_take(&stream->lock);
    bool is_noted = is_certain && stream_note_dependency(stream, point->stream, point->marker);
    stream->needs_fence |= !is_noted || !point->is_exact || point->context != stream->context;
    /* The wait also holds the streams that follow this one through the default stream. */
    if (stream->needs_fence && stream_orders_with_default(stream) && contexts_are_several())
        stream->context->waits++;
    stream->has_waited = true;
    lock_release(&stream->lock);
}

static void after_waiting(struct thread *thread, const struct cuda_call *call)
{
    if (thread->submission.stream) {
        note_wait_as_work(thread, call, call->details.stream, call->context);
        return;
    }
    if (!call->succeeded || stream_is_capturing(call->details.stream))
        return;
    struct stream *stream = stream_for(thread, call);
    bool is_certain = event_is_still_at(call->details.handle, &thread->event_point);
    if (stream)
        note_wait(stream, &thread->event_point, is_certain);
    if (stream && checks_are_on())
        checks_stream_waits(stream, is_certain ? call->details.handle : NULL);
}

static void after_context_waits(struct thread *thread, const struct cuda_call *call)
{
    CUcontext named = call->details.handle;
    if (!call->succeeded ||
        (call->details.green && driver.cuCtxFromGreenCtx(&named, call->details.green)))
        return;
    CUcontext handle = named ? context_around(named) : call->context;
    struct context *context = context_for(handle);
    if (!context)
        return;
    if (event_is_shared(call->details.events[0])) {
        struct cuda_call entry = *call;
        entry.has_returned = false;
        note_wait_as_work(thread, &entry, EVERY_STREAM, handle);
        note_wait_as_work(thread, call, EVERY_STREAM, handle);
    }
    context->waits++;
    if (checks_are_on())
        checks_after_wait((struct stream_ref){0});
}

static void after_sharing(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    if (call->succeeded)
        event_note_shared(call->details.handle);
}

static void before_destroying(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    event_destroyed(call->details.handle);
}

const struct handlers QUERY_STREAM = {before_stream_query, after_query};
const struct handlers QUERY_EVENT = {before_using_event, after_query};
const struct handlers RECORD_EVENT = {before_recording, after_recording};
const struct handlers RECORD_CONTEXT = {around_recording_context, around_recording_context};
const struct handlers WAIT_FOR_EVENT = {before_waiting, after_waiting};
const struct handlers CONTEXT_WAITS_FOR_EVENT = {.exit = after_context_waits};
const struct handlers SHARE_EVENT = {.exit = after_sharing};
const struct handlers DESTROY_EVENT = {.enter = before_destroying};
