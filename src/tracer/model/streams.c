#include "tracer/model/streams.h"

#include "cuda/driver.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/captures.h"
#include "tracer/model/contexts.h"
#include "tracer/model/threads.h"

#include <sched.h>

/* The default streams' handles mean another stream in each context, or thread. */
struct stream_key {
    CUstream handle;
    CUcontext context;
    uint64_t thread;
};

struct known_handle {
    CUcontext context, green;
    uint32_t kind;
    struct stream *stream; /* null until it has work */
};

struct map streams;
static struct map handles; /* struct stream_key -> struct known_handle */

static uint64_t last_sequence;

uint64_t streams_last_sequence(void)
{
    return last_sequence;
}

uint64_t stream_take_sequence(struct stream *stream)
{
    return stream->last_sequence = ++last_sequence;
}

bool context_has_unfinished_work(const struct context *context, const struct stream *except)
{
    MAP_FOR_EACH (struct stream, stream, &streams)
        if (stream->context == context && stream != except &&
            stream->finished < stream->last_sequence)
            return true;
    return false;
}

static struct stream_key key_of(const struct thread *thread, const struct cuda_call *call)
{
    struct stream_key key = {.handle = call->details.stream};
    if (key.handle == CU_STREAM_LEGACY || key.handle == CU_STREAM_PER_THREAD)
        key.context = call->green ? call->green : call->context;
    else if (key.handle == ANY_STREAM || key.handle == EVERY_STREAM)
        key.context = call->context;
    if (key.handle == CU_STREAM_PER_THREAD)
        key.thread = thread->id;
    return key;
}

CUcontext stream_context_of(const struct cuda_call *call)
{
    struct stream_key key = {.handle = call->details.stream};
    const struct known_handle *known = MAP_FIND(&handles, key);
    return known && known->context ? known->context : call->context;
}

struct stream *stream_find(const struct thread *thread, const struct cuda_call *call)
{
    struct stream_key key = key_of(thread, call);
    const struct known_handle *known = MAP_FIND(&handles, key);
    return known ? known->stream : NULL;
}

/* A stream whose creation was not seen, or that is a green context's, is taken to order nothing.
 * That can only add suspects. Needs the lock, and lets go of it meanwhile. */
static struct known_handle describe_handle(struct stream_key key, const struct cuda_call *call)
{
    const struct known_handle *known = MAP_FIND(&handles, key);
    if (known)
        return *known;
    if (key.handle == ANY_STREAM || key.handle == EVERY_STREAM)
        return (struct known_handle){call->context, .kind = STREAM_UNKNOWN};
    if (key.handle == CU_STREAM_LEGACY || key.handle == CU_STREAM_PER_THREAD) {
        uint32_t kind = key.handle == CU_STREAM_LEGACY ? STREAM_DEFAULT : STREAM_PER_THREAD;
        return (struct known_handle){call->context, call->green,
                                     call->green ? STREAM_NON_BLOCKING : kind};
    }
    CUcontext own = NULL;
    tracer_unlock();
    if (driver.cuStreamGetCtx(key.handle, &own) != CUDA_SUCCESS)
        own = call->context;
    tracer_lock();
    CUcontext around = context_around(own);
    return (struct known_handle){around, around == own ? NULL : own, STREAM_NON_BLOCKING};
}

static struct stream *define(struct stream_key key, struct known_handle described,
                             struct context *context)
{
    struct known_handle *known = MAP_INSERT(&handles, key, struct known_handle);
    if (known->stream)
        return known->stream;
    uint32_t id = NEXT_ID(streams), kind = described.kind;
    struct stream *stream = MAP_INSERT(&streams, id, struct stream);
    *stream = (struct stream){
        .id = id, .kind = kind, .handle = key.handle, .context = context, .green = described.green};
    *known = described;
    known->stream = stream;
    if (kind == STREAM_DEFAULT)
        context->default_stream = stream;
    record(
        &(struct stream_event){EVENT_HEAD(EVENT_STREAM, stream_event), id, context->id, kind}.head);
    if (kind != STREAM_UNKNOWN)
        marker_give_slot(stream);
    return stream;
}

struct stream *stream_for_and_lock(const struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    struct stream *stream = stream_find(thread, call);
    if (stream)
        return stream;
    struct stream_key key = key_of(thread, call);
    struct known_handle described = describe_handle(key, call);
    tracer_unlock();
    struct context *context = context_for(described.context);
    tracer_lock();
    return context ? define(key, described, context) : NULL;
}

void stream_advance(struct stream *stream, uint64_t finished)
{
    uint64_t marker = marker_read(stream);
    /* A wait of the whole context is over once any later work is. */
    if (stream->handle == EVERY_STREAM && finished < stream->context->newest_marker_seen)
        finished = stream->context->newest_marker_seen;
    finished = finished < stream->last_sequence ? finished : stream->last_sequence;
    bool is_contradicted =
        stream->slot.host && marker < stream->marker_queued && stream->marker_queued <= finished;
    finished = finished > marker && !is_contradicted ? finished : marker;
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

CUresult stream_query(struct stream *stream)
{
    uint64_t through = stream->last_sequence;
    stream->queries++;
    tracer_unlock();
    CUresult result = driver.cuStreamQuery(stream->handle);
    tracer_lock();
    stream->queries--;
    stream_advance(stream, result == CUDA_SUCCESS ? through : 0);
    return result;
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
    if (stream->is_gone && !stream->calls && !stream->queries &&
        stream->finished == stream->last_sequence && stream->marker_seen == stream->marker_queued)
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
        if (!stream->calls && !stream->queries)
            release(stream);
    }
}

bool stream_note_dependency(const struct stream *stream, struct stream *other, uint64_t marker)
{
    /* Another thread's call that is under way may have got in ahead of the wait. */
    bool is_certain = !stream->calls;
    if (is_certain && stream != other && marker_read(other) < marker)
        record(&(struct dependency_event){EVENT_HEAD(EVENT_DEPENDENCY, dependency_event),
                                          stream->id, marker, other->id}
                    .head);
    return is_certain;
}

void stream_want_fence(struct stream *stream)
{
    if ((stream->needs_fence || stream->context_waits != stream->context->waits) &&
        stream->slot.host && !stream->refuses_markers)
        stream->marker_wanted = stream_take_sequence(stream);
    stream->context_waits = stream->context->waits;
    stream->needs_fence = stream->has_waited = false;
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
        if (known->context == handle || known->green == handle)
            forget_handle(known);
}

static void before_destroying(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    struct stream_key key = {.handle = call->details.stream};
    tracer_lock();
    struct known_handle *known;
    while ((known = MAP_FIND(&handles, key)) && known->stream && known->stream->queries) {
        tracer_unlock();
        sched_yield();
        tracer_lock();
    }
    if (known) {
        captures_stream_destroyed(key.handle);
        forget_handle(known);
    }
    tracer_unlock();
}

static void after_creating(struct thread *thread, const struct cuda_call *call)
{
    if (!call->succeeded)
        return;
    before_destroying(thread, call);
    CUcontext green = call->green;
    if (call->details.green && driver.cuCtxFromGreenCtx(&green, call->details.green))
        return;
    struct stream_key key = {.handle = call->details.stream};
    bool is_blocking = !green && !(call->details.flags & CU_STREAM_NON_BLOCKING);
    tracer_lock();
    *MAP_INSERT(&handles, key, struct known_handle) =
        (struct known_handle){call->details.green ? context_around(green) : call->context, green,
                              is_blocking ? STREAM_BLOCKING : STREAM_NON_BLOCKING};
    tracer_unlock();
}

const struct handlers CREATE_STREAM = {.exit = after_creating};
const struct handlers DESTROY_STREAM = {.enter = before_destroying};
