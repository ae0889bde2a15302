#include "tracer/model/stream_table.h"

#include "cuda/driver.h"
#include "tracer/journal/evidence.h"
#include "tracer/journal/journal.h"
#include "tracer/model/context_setup.h"

#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>

/* A short list keeps its idle streams for a while, so that their next launches need not put them
 * back. */
enum {
    SHORT_LIST = 64,
    MOST_IDLE_VISITS = 16
};

struct known_handle {
    CUcontext context, green;
    uint32_t kind;
    struct stream *stream; /* null until it has work */
};

static struct lock lock = LOCK(RANK_OWNER);
static struct {
    struct map handles; /* struct stream_key -> struct known_handle */
    ARRAY(struct stream *) lists[STREAM_LISTS], spare;
    size_t next_look; /* among the busy ones */
    uint32_t last_id;
} table GUARDED_BY(lock);
static _Atomic uint64_t generation; /* changes when a handle is forgotten */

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

/* Zeroed if it is not known. Only streams that the thread submits work to are worth its cache. */
static struct known_handle look_up(struct thread *thread, struct stream_key key, bool submits)
{
    if (thread->streams.generation != generation) {
        thread->streams.generation = generation;
        thread->streams.last = NULL;
        map_clear(&thread->streams.by_handle);
    }
    const struct known_handle *cached = MAP_FIND(&thread->streams.by_handle, key);
    if (cached)
        return *cached;
    lock_take(&lock);
    const struct known_handle *found = MAP_FIND(&table.handles, key);
    struct known_handle known = found ? *found : (struct known_handle){0};
    lock_release(&lock);
    if (known.stream && submits)
        *MAP_INSERT(&thread->streams.by_handle, key, struct known_handle) = known;
    return known;
}

struct stream *stream_find(struct thread *thread, const struct cuda_call *call)
{
    return look_up(thread, key_of(thread, call), false).stream;
}

CUcontext stream_context_of(struct thread *thread, const struct cuda_call *call)
{
    CUcontext context = look_up(thread, key_of(thread, call), false).context;
    return context ? context : call->context;
}

/* A stream whose creation was not seen, or that is a green context's, is taken to order nothing.
 * That can only add suspects. */
static struct known_handle describe_handle(CUstream handle, const struct cuda_call *call)
{
    if (handle == ANY_STREAM || handle == EVERY_STREAM)
        return (struct known_handle){call->context, .kind = STREAM_UNKNOWN};
    if (handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
        uint32_t kind = handle == CU_STREAM_LEGACY ? STREAM_DEFAULT : STREAM_PER_THREAD;
        return (struct known_handle){call->context, call->green,
                                     call->green ? STREAM_NON_BLOCKING : kind};
    }
    CUcontext own = NULL;
    if (driver.cuStreamGetCtx(handle, &own) != CUDA_SUCCESS)
        own = call->context;
    CUcontext around = context_around(own);
    return (struct known_handle){around, around == own ? NULL : own, STREAM_NON_BLOCKING};
}

static struct stream *unused_stream(void) NEEDS(lock)
{
    if (table.spare.count)
        return table.spare.items[--table.spare.count];
    struct stream *stream = alloc_zeroed(sizeof *stream);
    stream->lock = (struct lock)LOCK(RANK_STREAM);
    return stream;
}

static struct stream *define(CUstream handle, struct known_handle described,
                             struct context *context) NEEDS(lock)
{
    struct stream *stream = unused_stream();
    lock_take(&stream->lock);
    memset(&stream->slot, 0, sizeof *stream - offsetof(struct stream, slot));
    stream->marker_seen = stream->finished = 0;
    stream->id = ++table.last_id;
    stream->kind = described.kind;
    stream->handle = handle;
    stream->context = context;
    stream->green = described.green;
    record(&(struct stream_event){EVENT_HEAD(EVENT_STREAM, stream_event), stream->id, context->id,
                                  stream->kind}
                .head);
    stream_markers_begin(stream);
    lock_release(&stream->lock);
    if (stream->kind == STREAM_DEFAULT)
        context->default_stream = stream;
    return stream;
}

static struct stream *find_or_define(struct thread *thread, const struct cuda_call *call,
                                     struct stream_key key)
{
    struct known_handle described = look_up(thread, key, true);
    if (described.stream)
        return described.stream;
    if (!described.kind)
        described = describe_handle(key.handle, call);
    struct context *context = context_for(described.context);
    if (!context)
        return NULL;
    lock_take(&lock);
    struct known_handle *known = MAP_INSERT(&table.handles, key, struct known_handle);
    if (!known->stream) {
        *known = described;
        known->stream = define(key.handle, described, context);
    }
    struct stream *stream = known->stream;
    lock_release(&lock);
    return stream;
}

struct stream *stream_for(struct thread *thread, const struct cuda_call *call)
{
    struct stream_cache *cache = &thread->streams;
    struct stream_key key = key_of(thread, call);
    if (!cache->last || cache->generation != generation || cache->last_key.handle != key.handle ||
        cache->last_key.context != key.context) {
        cache->last = find_or_define(thread, call, key);
        cache->last_key = key;
    }
    return cache->last;
}

void stream_enlist(struct stream *stream)
{
    atomic_store_explicit(&stream->idle_visits, 0, memory_order_relaxed);
    if (stream->places[BUSY_STREAMS] && stream->places[UNCOUNTED_STREAMS])
        return;
    lock_take(&lock);
    for (int list = 0; list < STREAM_LISTS; list++) {
        if (!stream->places[list]) {
            ARRAY_APPEND(&table.lists[list], stream);
            stream->places[list] = table.lists[list].count;
        }
    }
    lock_release(&lock);
}

static void take_off(enum stream_list list, struct stream *stream) NEEDS(lock)
{
    size_t place = stream->places[list];
    if (!place)
        return;
    struct stream *last = table.lists[list].items[--table.lists[list].count];
    table.lists[list].items[place - 1] = last;
    last->places[list] = place;
    stream->places[list] = 0;
}

static bool belongs_on(enum stream_list list, const struct stream *stream)
{
    if (stream->submitters || stream->queries)
        return true;
    return list == UNCOUNTED_STREAMS
               ? stream->launches_counted < stream->launches
               : stream_has_unfinished_work(stream) || stream->marker_seen < stream->marker_queued;
}

static void release(struct stream *stream) NEEDS(lock) NEEDS(stream->lock)
{
    struct context *context = stream->context;
    if (queue_length(&stream->queue))
        stream_restate(stream, evidence_room(), record_kept);
    else if (!stream_has_unfinished_work(stream))
        record(
            &(struct stream_end_event){EVENT_HEAD(EVENT_STREAM_END, stream_end_event), stream->id}
                 .head);
    context->orphaned_launches += stream->launches - stream->launches_counted;
    if (context->default_stream == stream)
        context->default_stream = NULL;
    stream_markers_end(stream);
    stream_forget_work(stream);
    for (int list = 0; list < STREAM_LISTS; list++)
        take_off(list, stream);
    stream->id = 0;
    ARRAY_APPEND(&table.spare, stream);
}

/* Returns whether the stream had news, or has left the list. */
static bool visit_one(enum stream_list list, struct stream *stream, stream_visitor *visit,
                      void *data) NEEDS(lock)
{
    bool may_stay = table.lists[list].count <= SHORT_LIST && stream->idle_visits < MOST_IDLE_VISITS;
    if (may_stay && !stream->is_gone && !belongs_on(list, stream)) {
        atomic_store_explicit(&stream->idle_visits, stream->idle_visits + 1, memory_order_relaxed);
        return false;
    }
    lock_take(&stream->lock);
    bool had_news = belongs_on(list, stream) && visit(stream, data);
    if (stream->id && stream->is_gone && !belongs_on(BUSY_STREAMS, stream))
        release(stream);
    else if (!may_stay && !belongs_on(list, stream)) {
        take_off(list, stream);
        event_markers_trim(&stream->events, &stream->context->events);
    }
    lock_release(&stream->lock);
    return had_news || !stream->places[list];
}

/* Returns the index to go on from. */
static size_t visit_from(size_t index, size_t most_without_news, enum stream_list list,
                         stream_visitor *visit, void *data) NEEDS(lock)
{
    for (size_t left = table.lists[list].count; left && most_without_news; left--) {
        index = index < table.lists[list].count ? index : 0;
        struct stream *stream = table.lists[list].items[index];
        most_without_news -= !visit_one(list, stream, visit, data);
        index += stream->places[list] != 0;
    }
    return index;
}

void streams_visit(enum stream_list list, stream_visitor *visit, void *data)
{
    lock_take(&lock);
    visit_from(0, SIZE_MAX, list, visit, data);
    lock_release(&lock);
}

static bool advance(struct stream *stream, void *unused) NEEDS(stream->lock)
{
    (void)unused;
    return stream_advance(stream, 0);
}

void streams_advance(void)
{
    streams_visit(BUSY_STREAMS, advance, NULL);
}

static size_t next_look(void) NEEDS(lock)
{
    return table.lists[BUSY_STREAMS].count > SHORT_LIST ? table.next_look : 0;
}

static void query_events(const struct context *context, size_t most)
{
    if (markers_are_written())
        return;
    ARRAY(struct stream_ref) awaited = {0};
    lock_take(&lock);
    size_t count = table.lists[BUSY_STREAMS].count;
    for (size_t i = 0; i < count && i < most; i++) {
        struct stream *stream = table.lists[BUSY_STREAMS].items[(next_look() + i) % count];
        if ((!context || stream->context == context) && stream->marker_seen < stream->marker_queued)
            ARRAY_APPEND(&awaited, stream_ref_to(stream));
    }
    lock_release(&lock);
    stream_query_events_of(awaited.items, awaited.count);
    ARRAY_FREE(&awaited);
}

void streams_query_events(const struct context *context)
{
    query_events(context, SIZE_MAX);
}

void streams_advance_while_fruitful(void)
{
    query_events(NULL, SHORT_LIST);
    lock_take(&lock);
    table.next_look = visit_from(next_look(), SHORT_LIST, BUSY_STREAMS, advance, NULL);
    lock_release(&lock);
}

bool context_has_unfinished_work(const struct context *context, const struct stream *except)
{
    bool has_some = false;
    lock_take(&lock);
    for (size_t i = 0; !has_some && i < table.lists[BUSY_STREAMS].count; i++) {
        const struct stream *stream = table.lists[BUSY_STREAMS].items[i];
        has_some =
            stream->context == context && stream != except && stream_has_unfinished_work(stream);
    }
    lock_release(&lock);
    return has_some;
}

struct listing {
    const struct context *context;
    enum work_choice choice;
    struct work_list list;
};

static bool add_to_listing(struct stream *stream, void *data) NEEDS(stream->lock)
{
    struct listing *listing = data;
    if (!listing->context || stream->context == listing->context)
        stream_list_work(stream, &listing->list, listing->choice);
    return false;
}

struct work_list streams_list_work(const struct context *context, enum work_choice choice)
{
    struct listing listing = {context, choice};
    streams_visit(BUSY_STREAMS, add_to_listing, &listing);
    work_list_sort(&listing.list);
    return listing.list;
}

static void follow_marker(struct stream *stream, struct stream *other, _Atomic uint64_t *noted)
{
    uint64_t marker = other->marker_queued;
    if (marker <= *noted)
        return;
    *noted = marker;
    lock_take(&stream->lock);
    stream_note_dependency(stream, stream_ref_to(other), marker);
    lock_release(&stream->lock);
}

void stream_note_implicit_order(struct stream *stream)
{
    struct context *context = stream->context;
    struct stream *legacy = context->default_stream;
    if (legacy && stream_is_blocking(stream))
        follow_marker(stream, legacy, &stream->noted_default_marker);
    if (stream != legacy || !context->blocking_stream_marked)
        return;
    context->blocking_stream_marked = false;
    lock_take(&lock);
    FOR_EACH (other, &table.lists[BUSY_STREAMS])
        if ((*other)->context == context && stream_is_blocking(*other))
            follow_marker(stream, *other, &(*other)->noted_own_marker);
    lock_release(&lock);
}

/* Returns false, and does nothing, if it is to wait for a query that is under way. */
static bool forget_handle(struct known_handle *known, bool waits_for_queries) NEEDS(lock)
{
    struct stream *stream = known->stream;
    if (stream && waits_for_queries && stream->queries)
        return false;
    map_remove(&table.handles, known);
    if (!stream)
        return true;
    generation++;
    lock_take(&stream->lock);
    stream->is_gone = true;
    if (!belongs_on(BUSY_STREAMS, stream))
        release(stream);
    lock_release(&stream->lock);
    return true;
}

bool stream_destroyed(CUstream handle)
{
    struct stream_key key = {.handle = handle};
    for (;; sched_yield()) {
        lock_take(&lock);
        struct known_handle *known = MAP_FIND(&table.handles, key);
        bool was_known = known, is_done = !known || forget_handle(known, true);
        lock_release(&lock);
        if (is_done)
            return was_known;
    }
}

void stream_created(CUstream handle, CUcontext context, CUcontext green, bool is_blocking)
{
    struct stream_key key = {.handle = handle};
    lock_take(&lock);
    *MAP_INSERT(&table.handles, key, struct known_handle) =
        (struct known_handle){context, green, is_blocking ? STREAM_BLOCKING : STREAM_NON_BLOCKING};
    lock_release(&lock);
}

void streams_thread_ended(uint32_t thread)
{
    lock_take(&lock);
    FOR_EACH_CONTEXT (context) {
        struct stream_key key = {CU_STREAM_PER_THREAD, context->handle, thread};
        struct known_handle *known = MAP_FIND(&table.handles, key);
        if (known)
            forget_handle(known, false);
    }
    lock_release(&lock);
}

void streams_context_destroyed(CUcontext handle)
{
    lock_take(&lock);
    MAP_FOR_EACH (struct known_handle, known, &table.handles)
        if (known->context == handle || known->green == handle)
            forget_handle(known, false);
    lock_release(&lock);
}

static bool release_with_context(struct stream *stream, void *context) NEEDS(lock)
    NEEDS(stream->lock)
{
    if (stream->context != context)
        return false;
    stream_advance(stream, 0);
    stream_markers_end(stream);
    if (!stream->submitters && !stream->queries)
        release(stream);
    return true;
}

void streams_release_all(struct context *context)
{
    streams_visit(BUSY_STREAMS, release_with_context, context);
}
