#include "tracer/calls/syncs.h"

#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/contexts.h"
#include "tracer/model/gpu_events.h"
#include "tracer/model/streams.h"
#include "tracer/model/threads.h"

static bool is_in_scope(const struct wait *wait, const struct stream *stream)
{
    if (wait->scope == WAIT_STREAM)
        return stream->id == wait->stream;
    /* An unknown call may have used a stream of another context. */
    if (stream->handle == ANY_STREAM && contexts.all.count > 1 && !wait->is_last)
        return false;
    return stream->context == wait->context && (!wait->green || stream->green == wait->green) &&
           (wait->scope == WAIT_CONTEXT || stream_orders_with_default(stream));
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
    wait.through = streams_last_sequence();
    MAP_FOR_EACH (struct stream, stream, &streams)
        if (wait.is_certain && is_in_scope(&wait, stream))
            wait.launches += count_launches(stream, stream->launches);
    if (wait.is_certain && wait.scope == WAIT_CONTEXT && wait.context && !wait.green) {
        wait.launches += wait.context->orphaned_launches;
        wait.context->orphaned_launches = 0;
    }
    wait.start = recorder_time();
    thread->wait = wait;
}

void wait_begin_for_teardown(struct thread *thread, struct context *context)
{
    tracer_lock();
    begin(thread, (struct wait){WAIT_CONTEXT, true, context, .is_last = true});
    tracer_unlock();
}

void wait_begin_for_copy(struct thread *thread, const struct cuda_call *call)
{
    const struct stream *stream = thread->submission.stream;
    tracer_lock();
    begin(thread,
          (struct wait){stream->kind == STREAM_DEFAULT ? WAIT_BLOCKING_STREAMS : WAIT_STREAM,
                        call->details.waiting == WAITS, stream->context, stream->id});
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
}

void wait_end(struct thread *thread, int error, bool always_record)
{
    struct wait wait = thread->wait;
    if (!wait.scope)
        return;
    thread->wait.scope = WAIT_NONE;
    uint64_t waited = recorder_time() - wait.start;
    struct origin origin = thread_call_and_lock(thread);
    origin.time = wait.start;
    note_progress(&wait, error == 0);
    if (always_record || wait.launches)
        record(&(struct sync_event){EVENT_HEAD(EVENT_SYNC, sync_event), error, origin, waited,
                                    wait.launches, wait.context ? wait.context->id : 0, wait.stream}
                    .head);
    tracer_unlock();
}

static void before_context_sync(struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    CUcontext named = call->details.handle, around = named ? context_around(named) : call->context;
    CUcontext green = !named ? call->green : named != around ? named : NULL;
    begin(thread, (struct wait){WAIT_CONTEXT, true, context_find(around), .green = green});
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

static void before_event_sync(struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    struct stream_point point = thread->event_point = event_point(call->details.handle);
    struct stream *stream = MAP_FIND(&streams, point.stream);
    thread->wait = (struct wait){
        WAIT_STREAM,    true,           stream ? stream->context : context_find(call->context),
        point.stream,   point.sequence, stream ? count_launches(stream, point.launches) : 0,
        recorder_time()};
    /* Only the markers can tell what such an event has waited for. */
    if (!point.version)
        begin(thread, (struct wait){WAIT_CONTEXT, false, thread->wait.context});
    tracer_unlock();
}

static void after_sync(struct thread *thread, const struct cuda_call *call)
{
    wait_end(thread, call->error, true);
}

static void after_event_sync(struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    if (!event_is_still_at(call->details.handle, &thread->event_point))
        thread->wait.through = thread->wait.is_certain ? 0 : thread->wait.through;
    tracer_unlock();
    after_sync(thread, call);
}

const struct handlers SYNC_CONTEXT = {before_context_sync, after_sync};
const struct handlers SYNC_STREAM = {before_stream_sync, after_sync};
const struct handlers SYNC_EVENT = {before_event_sync, after_event_sync};
