#include "tracer/model/streams.h"

#include "cuda/driver.h"
#include "trace/errors.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/journal.h"

#include <stdatomic.h>

enum {
    PROGRESS_INTERVAL = 4096, /* bounds the work that is kept in memory */
    MOST_DEPENDENCIES = 1024
};

static _Atomic uint64_t hung_through, faulted_through;

uint64_t streams_hung_through(void)
{
    return hung_through;
}

void streams_note_stall(void)
{
    hung_through = journal_last_sequence();
}

void streams_note_fault(void)
{
    faulted_through = journal_last_sequence();
}

bool stream_has_finished(struct stream_ref ref, uint64_t sequence)
{
    return ref.stream->finished >= sequence || ref.stream->id != ref.id;
}

static uint64_t take_sequence(struct stream *stream)
{
    uint64_t sequence = journal_take_sequence();
    atomic_store_explicit(&stream->last_sequence, sequence, memory_order_release);
    return sequence;
}

void stream_add_work(struct stream *stream, struct queued_work *queued, bool is_launch)
{
    struct work_event *work = &queued->work;
    /* A context that has died may still accept work, which will never start. */
    work->sequence = stream->context->dead ? 0 : take_sequence(stream);
    record_launch(&work->head, is_launch ? &work->number : NULL);
    if (is_launch) {
        stream->last_launch = work->sequence;
        atomic_store_explicit(&stream->launches, stream->launches + 1, memory_order_release);
    }
    if (work->sequence)
        queue_add(&stream->queue, queued);
    stream->backlog += queued->weight;
    stream->unmarked++;
    if (++stream->unreported >= PROGRESS_INTERVAL)
        stream_advance(stream, 0);
}

uint64_t stream_read_marker(struct stream *stream)
{
    /* The slot holds the low half of a number that is at most the newest marker's. */
    uint32_t low = stream->slot.host ? __atomic_load_n(stream->slot.host, __ATOMIC_ACQUIRE) : 0;
    if (!stream->slot.host || low == (uint32_t)stream->marker_seen)
        return stream->marker_seen;
    struct context *context = stream->context;
    uint64_t seen = stream->marker_newest - ((uint32_t)stream->marker_newest - low),
             newest = context->newest_marker_seen;
    while (seen > newest &&
           !atomic_compare_exchange_weak(&context->newest_marker_seen, &newest, seen))
        continue;
    context->advances++;
    stream->marker_seen = seen;
    return seen;
}

/* One thread at a time queues a stream's markers, so their values only ever rise. */
uint64_t stream_claim_marker(struct stream *stream)
{
    stream->marker_wanted = stream->last_sequence;
    if (stream->is_marking || !stream->slot.host || stream->refuses_markers ||
        stream->marker_wanted <= stream->marker_queued)
        return 0;
    stream->is_marking = true;
    return stream->marker_newest = stream->marker_wanted;
}

static void note_marker(struct stream *stream, uint64_t value, CUresult result) NEEDS(stream->lock)
{
    stream->is_marking = false;
    if (result == CUDA_SUCCESS) {
        atomic_store_explicit(&stream->marker_queued, value, memory_order_release);
        stream->unmarked = 0;
        if (stream_is_blocking(stream) && !stream->context->blocking_stream_marked)
            stream->context->blocking_stream_marked = true;
        return;
    }
    stream->refuses_markers = true;
    if (!error_kills_context((int)result) && result != CUDA_ERROR_DEINITIALIZED)
        markers_are_missing("the driver refused a marker on a stream");
}

/* Other threads may want a later marker meanwhile, and get one more. */
void stream_queue_marker(struct stream *stream, uint64_t claimed)
{
    for (bool is_first = true; claimed; is_first = false) {
        CUresult result = driver.cuStreamWriteValue32(stream->handle, stream->slot.device,
                                                      (cuuint32_t)claimed, 0);
        lock_take(&stream->lock);
        note_marker(stream, claimed, result);
        claimed = is_first && stream->marker_wanted > claimed ? stream_claim_marker(stream) : 0;
        lock_release(&stream->lock);
    }
}

bool stream_advance(struct stream *stream, uint64_t finished)
{
    uint64_t marker = stream_read_marker(stream);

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
    if (marker == stream->queue.marker && stream->finished == stream->queue.finished)
        return false;
    if (hung_through)
        hung_through = 0;
    queue_advance(&stream->queue, marker, stream->finished);
    arguments_drop_through(&stream->arguments, stream->finished);
    record(&(struct progress_event){EVENT_HEAD(EVENT_PROGRESS, progress_event), stream->id, marker,
                                    stream->finished}
                .head);
    return true;
}

void stream_advance_to(struct stream_ref ref, uint64_t finished)
{
    struct stream *stream = ref.stream;
    if (!stream)
        return;
    lock_take(&stream->lock);
    if (stream->id == ref.id)
        stream_advance(stream, finished);
    lock_release(&stream->lock);
}

static bool is_met(const struct dependency *dependency)
{
    const struct stream *other = dependency->other.stream;
    return other->marker_seen >= dependency->marker || other->id != dependency->other.id ||
           dependency->marker <= faulted_through;
}

/* Forgetting a dependency can only add suspects. */
static void make_room_for_dependency(struct stream *stream) NEEDS(stream->lock)
{
    size_t count = stream->dependencies.count, kept = 0;
    for (size_t i = count >= MOST_DEPENDENCIES ? count / 2 : 0; i < count; i++)
        if (!is_met(&stream->dependencies.items[i]))
            stream->dependencies.items[kept++] = stream->dependencies.items[i];
    stream->dependencies.count = kept;
}

bool stream_note_dependency(struct stream *stream, struct stream_ref other, uint64_t marker)
{
    /* Another thread's call that is under way may have got in ahead of the wait. */
    if (stream->submitters)
        return false;
    struct dependency dependency = {stream->last_sequence, other, marker};
    if (other.stream == stream || is_met(&dependency))
        return true;
    if (stream->dependencies.count == stream->dependencies.capacity)
        make_room_for_dependency(stream);
    ARRAY_APPEND(&stream->dependencies, dependency);
    record(&(struct dependency_event){EVENT_HEAD(EVENT_DEPENDENCY, dependency_event), stream->id,
                                      marker, other.id}
                .head);
    return true;
}

void stream_want_fence(struct stream *stream)
{
    uint64_t waits = stream->context->waits;
    if ((stream->needs_fence || stream->context_waits != waits) && stream->slot.host &&
        !stream->refuses_markers)
        stream->marker_wanted = take_sequence(stream);
    stream->context_waits = waits;
    stream->needs_fence = stream->has_waited = false;
}

void stream_list_work(struct stream *stream, struct work_list *list, enum work_choice choice)
{
    uint64_t last_free = UINT64_MAX;
    FOR_EACH (dependency, &stream->dependencies)
        if (dependency->after < last_free && !is_met(dependency))
            last_free = dependency->after;
    queue_list(list, &stream->queue, last_free, choice);
}

void stream_forget_work(struct stream *stream)
{
    queue_forget(&stream->queue);
    ARRAY_FREE(&stream->dependencies);
    ARRAY_FREE(&stream->arguments.list);
    stream->arguments.first = 0;
}

void stream_restate(struct stream *stream, size_t most, void (*write)(const struct event *))
{
    const struct queue *queue = &stream->queue;
    struct queue_event whole = {EVENT_HEAD(EVENT_QUEUE, queue_event),
                                stream->id,
                                0,
                                queue->marker,
                                queue->finished,
                                queue->folded_through};
    size_t left = 0;
    for (size_t i = queue->first; i < queue->work.count; i++)
        left += work_counts_as_launch(&queue->work.items[i]);
    for (size_t i = queue->first; i < queue->work.count; i++) {
        const struct queued_work *queued = &queue->work.items[i];
        if (!work_counts_as_launch(queued))
            continue;
        if (--left && whole.count + 1 >= most) {
            whole.folded_through = queued->work.sequence > whole.folded_through
                                       ? queued->work.sequence
                                       : whole.folded_through;
            continue;
        }
        write(&(struct unfinished_event){EVENT_HEAD(EVENT_UNFINISHED, unfinished_event),
                                         queued->label, queued->work}
                   .head);
        whole.count++;
    }
    write(&whole.head);
}
