#include "tracer/model/streams.h"

#include "tracer/journal/journal.h"

#include <stdatomic.h>

enum {
    PROGRESS_INTERVAL = 256, /* keeps the unfinished work small enough to stay in the cache */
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
        *queue_add(&stream->queue) = *queued;
    stream->backlog += queued->weight;
    stream->unmarked++;
    if (++stream->unreported >= PROGRESS_INTERVAL)
        stream_advance(stream, 0);
}

bool stream_advance(struct stream *stream, uint64_t finished)
{
    uint64_t marker = stream_read_marker(stream);

    /* A wait of the whole context is over once any later work is. */
    if (stream->handle == EVERY_STREAM && finished < stream->context->newest_marker_seen)
        finished = stream->context->newest_marker_seen;
    finished = finished < stream->last_sequence ? finished : stream->last_sequence;
    bool is_contradicted = stream->marker_queued <= finished && stream_awaits_marker(stream);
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
    stream_query_events(ref);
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
    if ((stream->needs_fence || stream->context_waits != waits) && stream->has_markers &&
        !stream->refuses_markers)
        stream->marker_wanted = take_sequence(stream);
    stream->context_waits = waits;
    stream->needs_fence = stream->has_waited = false;
}

void stream_forget_latest_waits(struct stream *stream)
{
    while (stream->dependencies.count &&
           ARRAY_LAST(&stream->dependencies)->after >= stream->last_launch)
        stream->dependencies.count--;
}

void stream_list_work(struct stream *stream, struct work_list *list, enum work_choice choice)
{
    bool at_fault = choice == WORK_POSSIBLY_FAULTING;
    uint64_t last_free = UINT64_MAX;
    FOR_EACH (dependency, &stream->dependencies)
        if (dependency->after < last_free &&
            stream_furthest_marker(dependency->other.stream, at_fault) < dependency->marker &&
            !is_met(dependency))
            last_free = dependency->after;
    queue_list(list, &stream->queue, stream_furthest_marker(stream, at_fault), last_free, choice);
}

void stream_forget_work(struct stream *stream)
{
    queue_forget(&stream->queue);
    ARRAY_FREE(&stream->dependencies);
    arguments_free(&stream->arguments);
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
