#include "shim/streams.h"

#include "shim/contexts.h"
#include "shim/door.h"
#include "shim/recorder.h"
#include "shim/thread.h"

/* The default streams' handles mean another stream in each context, or thread. */
struct stream_key {
    CUstream handle;
    CUcontext context;
    uint64_t thread;
};

struct known_handle {
    CUcontext context;
    uint32_t kind;
    struct stream *stream; /* null until it has work */
};

struct map streams;
static struct map handles; /* struct stream_key -> struct known_handle */

static struct stream_key key_of(const struct thread *thread, const struct cuda_call *call)
{
    struct stream_key key = {.handle = call->request.stream};
    if (key.handle == CU_STREAM_LEGACY || key.handle == CU_STREAM_PER_THREAD)
        key.context = call->context;
    if (key.handle == CU_STREAM_PER_THREAD)
        key.thread = thread->id;
    return key;
}

CUcontext stream_context_of(const struct cuda_call *call)
{
    struct stream_key key = {.handle = call->request.stream};
    const struct known_handle *known = MAP_FIND(&handles, key);
    return known && known->context ? known->context : call->context;
}

struct stream *stream_find(const struct thread *thread, const struct cuda_call *call)
{
    struct stream_key key = key_of(thread, call);
    const struct known_handle *known = MAP_FIND(&handles, key);
    return known ? known->stream : NULL;
}

/* A stream whose creation was not seen is taken to order nothing, which can only add suspects. */
static uint32_t assumed_kind(CUstream handle)
{
    if (handle == CU_STREAM_LEGACY)
        return STREAM_DEFAULT;
    return handle == CU_STREAM_PER_THREAD ? STREAM_PER_THREAD : STREAM_NON_BLOCKING;
}

static struct stream *define(struct stream_key key, struct context *context)
{
    struct known_handle *known = MAP_INSERT(&handles, key, struct known_handle);
    if (known->stream)
        return known->stream;
    uint32_t id = NEXT_ID(streams), kind = known->kind ? known->kind : assumed_kind(key.handle);
    struct stream *stream = MAP_INSERT(&streams, id, struct stream);
    *stream = (struct stream){.id = id,
                              .kind = kind,
                              .handle = key.handle,
                              .context = context,
                              .slot = markers_take(&context->markers, 1)};
    *known = (struct known_handle){context->handle, kind, stream};
    if (kind == STREAM_DEFAULT)
        context->default_stream = stream;
    record(
        &(struct stream_event){EVENT_HEAD(EVENT_STREAM, stream_event), id, context->id, kind}.head);
    return stream;
}

struct stream *stream_for_and_lock(const struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    struct stream *stream = stream_find(thread, call);
    if (stream)
        return stream;
    CUcontext handle = stream_context_of(call);
    tracer_unlock();
    struct context *context = context_for(handle);
    tracer_lock();
    return context ? define(key_of(thread, call), context) : NULL;
}

void stream_advance(struct stream *stream, uint64_t finished)
{
    uint64_t marker = marker_read(stream);
    finished = finished < stream->last_sequence ? finished : stream->last_sequence;
    finished = finished > marker ? finished : marker;
    if (finished > stream->finished) {
        stream->finished = finished;
        stream->context->advances++;
    }
    stream->unreported = 0;
    if (marker == stream->reported_marker && stream->finished == stream->reported_finished)
        return;
    stream->reported_marker = marker;
    stream->reported_finished = stream->finished;
    record(&(struct progress_event){EVENT_HEAD(EVENT_PROGRESS, progress_event), stream->id, marker,
                                    stream->finished}
                .head);
}

static void release(struct stream *stream)
{
    struct context *context = stream->context;
    context->orphaned_launches += stream->launches - stream->launches_counted;
    if (context->default_stream == stream)
        context->default_stream = NULL;
    markers_return(&context->markers, stream->slot);
    map_remove(&streams, stream);
}

static void release_if_done(struct stream *stream)
{
    if (stream->is_gone && !stream->calls && stream->finished == stream->last_sequence &&
        stream->marker_seen == stream->marker_queued)
        release(stream);
}

void streams_advance(void)
{
    MAP_FOR_EACH (struct stream, stream, &streams) {
        stream_advance(stream, 0);
        release_if_done(stream);
    }
}

void streams_release_all(const struct context *context)
{
    MAP_FOR_EACH (struct stream, stream, &streams) {
        if (stream->context != context)
            continue;
        stream_advance(stream, 0);
        stream->slot = (struct marker_slot){0};
        if (!stream->calls)
            release(stream);
    }
}

void stream_note_dependency(const struct stream *stream, struct stream *other, uint64_t marker)
{
    /* Another thread's call that is under way may have got in ahead of the wait. */
    if (!stream->calls && stream != other && marker_read(other) < marker)
        record(&(struct dependency_event){EVENT_HEAD(EVENT_DEPENDENCY, dependency_event),
                                          stream->id, marker, other->id}
                    .head);
}

void stream_note_implicit_order(struct stream *stream)
{
    struct context *context = stream->context;
    struct stream *legacy = context->default_stream;
    if (legacy && stream_is_blocking(stream) &&
        legacy->marker_queued > stream->noted_default_marker) {
        stream->noted_default_marker = legacy->marker_queued;
        stream_note_dependency(stream, legacy, legacy->marker_queued);
    }
    if (stream != legacy || !context->blocking_stream_marked)
        return;
    context->blocking_stream_marked = false;
    MAP_FOR_EACH (struct stream, other, &streams) {
        if (other->context == context && stream_is_blocking(other) &&
            other->marker_queued > other->noted_own_marker) {
            other->noted_own_marker = other->marker_queued;
            stream_note_dependency(stream, other, other->marker_queued);
        }
    }
}

static void forget_handle(struct known_handle *known)
{
    if (known->stream)
        known->stream->is_gone = true;
    map_remove(&handles, known);
}

void streams_thread_ended(uint32_t thread)
{
    FOR_EACH (context, &contexts.all) {
        struct stream_key key = {CU_STREAM_PER_THREAD, (*context)->handle, thread};
        struct known_handle *known = MAP_FIND(&handles, key);
        if (known)
            forget_handle(known);
    }
}

void streams_context_destroyed(CUcontext handle)
{
    MAP_FOR_EACH (struct known_handle, known, &handles)
        if (known->context == handle)
            forget_handle(known);
}

static void before_destroying(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    struct stream_key key = {.handle = call->request.stream};
    tracer_lock();
    struct known_handle *known = MAP_FIND(&handles, key);
    if (known)
        forget_handle(known);
    tracer_unlock();
}

static void after_creating(struct thread *thread, const struct cuda_call *call)
{
    if (!call->succeeded)
        return;
    before_destroying(thread, call);
    struct stream_key key = {.handle = call->request.stream};
    uint32_t kind =
        call->request.flags & CU_STREAM_NON_BLOCKING ? STREAM_NON_BLOCKING : STREAM_BLOCKING;
    tracer_lock();
    *MAP_INSERT(&handles, key, struct known_handle) =
        (struct known_handle){call->context, kind, NULL};
    tracer_unlock();
}

const struct handlers CREATE_STREAM = {.exit = after_creating};
const struct handlers DESTROY_STREAM = {.enter = before_destroying};
