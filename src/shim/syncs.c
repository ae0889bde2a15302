#include "shim/syncs.h"

#include "shim/capture.h"
#include "shim/contexts.h"
#include "shim/door.h"
#include "shim/recorder.h"
#include "shim/streams.h"
#include "shim/thread.h"
#include "shim/work.h"

static struct map events; /* CUevent -> struct stream_point */

static bool is_in_scope(const struct wait *wait, const struct stream *stream)
{
    if (wait->scope == WAIT_STREAM)
        return stream->id == wait->stream;
    return stream->context == wait->context &&
           (wait->scope == WAIT_CONTEXT || stream->kind != STREAM_NON_BLOCKING);
}

/* Each launch counts towards the first sync that waits for it. */
static uint64_t count_launches(struct stream *stream, uint64_t through)
{
    uint64_t count = through > stream->launches_counted ? through - stream->launches_counted : 0;
    stream->launches_counted += count;
    return count;
}

/* Needs the lock. */
static void begin(struct thread *thread, struct wait wait)
{
    wait.through = work_last_sequence();
    MAP_FOR_EACH (struct stream, stream, &streams)
        if (wait.is_certain && is_in_scope(&wait, stream))
            wait.launches += count_launches(stream, stream->launches);
    if (wait.is_certain && wait.scope == WAIT_CONTEXT && wait.context) {
        wait.launches += wait.context->orphaned_launches;
        wait.context->orphaned_launches = 0;
    }
    wait.start = recorder_time();
    thread->wait = wait;
}

void wait_begin_for_context(struct thread *thread, struct context *context)
{
    tracer_lock();
    begin(thread, (struct wait){WAIT_CONTEXT, true, context});
    tracer_unlock();
}

void wait_begin_for_copy(struct thread *thread, const struct cuda_call *call)
{
    const struct stream *stream = thread->submission.stream;
    tracer_lock();
    begin(thread,
          (struct wait){stream->kind == STREAM_DEFAULT ? WAIT_BLOCKING_STREAMS : WAIT_STREAM,
                        call->request.waiting == WAITS, stream->context, stream->id});
    tracer_unlock();
}

void wait_begin_perhaps(struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    begin(thread, (struct wait){WAIT_CONTEXT, false, context_find(call->context)});
    tracer_unlock();
}

/* Needs the lock. */
static void note_progress(struct wait *wait, bool succeeded)
{
    bool proves = succeeded && wait->is_certain;
    MAP_FOR_EACH (struct stream, stream, &streams) {
        /* A wait for one stream has often waited for others too, which their markers show. */
        bool in_scope = is_in_scope(wait, stream);
        if (stream->finished < stream->last_sequence &&
            (in_scope || stream->context == wait->context))
            stream_advance(stream, proves && in_scope ? wait->through : 0);
        if (in_scope && !wait->is_certain && stream->last_launch <= stream->finished &&
            stream->last_launch <= wait->through)
            wait->launches += count_launches(stream, stream->launches);
    }
    if (proves && wait->scope == WAIT_CONTEXT && wait->context &&
        wait->through > wait->context->waited_through)
        wait->context->waited_through = wait->through;
}

void wait_end(struct thread *thread, int error, bool always_record)
{
    struct wait wait = thread->wait;
    if (!wait.scope)
        return;
    thread->wait.scope = WAIT_NONE;
    uint64_t waited = recorder_time() - wait.start;
    struct call call = thread_call_and_lock(thread);
    call.time = wait.start;
    note_progress(&wait, error == 0);
    if (always_record || wait.launches)
        record(&(struct sync_event){EVENT_HEAD(EVENT_SYNC, sync_event), error, call, waited,
                                    wait.launches, wait.context ? wait.context->id : 0, wait.stream}
                    .head);
    tracer_unlock();
}

static void before_context_sync(struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    struct context *context =
        context_find(call->request.handle ? call->request.handle : call->context);
    begin(thread, (struct wait){WAIT_CONTEXT, true, context});
    tracer_unlock();
}

static void before_stream_sync(struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    const struct stream *stream = stream_find(thread, call);
    begin(thread, (struct wait){WAIT_STREAM, true, context_find(stream_context_of(call)),
                                stream ? stream->id : 0});
    tracer_unlock();
}

/* Needs the lock. */
static struct stream_point point_of_event(const struct cuda_call *call)
{
    const struct stream_point *point = MAP_FIND(&events, call->request.handle);
    return point ? *point : (struct stream_point){0};
}

static void before_event_sync(struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    struct stream_point point = point_of_event(call);
    struct stream *stream = MAP_FIND(&streams, point.stream);
    thread->wait = (struct wait){
        WAIT_STREAM,    true,           stream ? stream->context : context_find(call->context),
        point.stream,   point.sequence, stream ? count_launches(stream, point.launches) : 0,
        recorder_time()};
    tracer_unlock();
}

static void after_sync(struct thread *thread, const struct cuda_call *call)
{
    wait_end(thread, call->error, true);
}

const struct handlers SYNC_CONTEXT = {before_context_sync, after_sync};
const struct handlers SYNC_STREAM = {before_stream_sync, after_sync};
const struct handlers SYNC_EVENT = {before_event_sync, after_sync};

static void note_stream_point(struct thread *thread, const struct cuda_call *call)
{
    bool captured = stream_is_capturing(call->request.stream);
    tracer_lock();
    const struct stream *stream = captured ? NULL : stream_find(thread, call);
    thread->event_point = stream ? (struct stream_point){stream->id, stream->last_sequence,
                                                         stream->launches, stream->marker_queued}
                                 : (struct stream_point){0};
    tracer_unlock();
}

static void note_event_point(struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    thread->event_point = point_of_event(call);
    tracer_unlock();
}

static void after_query(struct thread *thread, const struct cuda_call *call)
{
    if (!call->succeeded)
        return;
    tracer_lock();
    struct stream *stream = MAP_FIND(&streams, thread->event_point.stream);
    if (stream && stream->finished < thread->event_point.sequence)
        stream_advance(stream, thread->event_point.sequence);
    tracer_unlock();
}

static void after_recording(struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    if (call->succeeded)
        *MAP_INSERT(&events, call->request.handle, struct stream_point) = thread->event_point;
    tracer_unlock();
}

static void after_waiting_for_event(struct thread *thread, const struct cuda_call *call)
{
    struct stream_point before = thread->event_point;
    if (!call->succeeded || !before.stream || stream_is_capturing(call->request.stream))
        return;
    const struct stream *stream = stream_for_and_lock(thread, call);
    struct stream *other = MAP_FIND(&streams, before.stream);
    struct stream_point now = point_of_event(call);
    if (stream && other && now.stream == before.stream && now.marker == before.marker)
        stream_note_dependency(stream, other, before.marker);
    tracer_unlock();
}

static void before_destroying_event(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    tracer_lock();
    struct stream_point *point = MAP_FIND(&events, call->request.handle);
    if (point)
        map_remove(&events, point);
    tracer_unlock();
}

const struct handlers QUERY_STREAM = {note_stream_point, after_query};
const struct handlers QUERY_EVENT = {note_event_point, after_query};
const struct handlers RECORD_EVENT = {note_stream_point, after_recording};
const struct handlers WAIT_FOR_EVENT = {note_event_point, after_waiting_for_event};
const struct handlers DESTROY_EVENT = {.enter = before_destroying_event};
