#include "trace/queue.h"

#include "base/map.h"
#include "base/rare.h"

enum {
    ROOM_KEPT_WHEN_IDLE = 16
};

RARE static void drop_finished(struct queue *queue)
{
    ARRAY_DROP_FIRST(&queue->work, queue->first);
    queue->first = 0;
}

/* Keeps each site's latest work in the older half, and all of the newer half. */
RARE static void fold(struct queue *queue)
{
    struct map seen = {0};
    struct queued_work *work = queue->work.items;
    size_t half = queue->work.count / 2, kept = half;
    for (size_t i = half; i-- > 0;) {
        bool *site_seen = MAP_INSERT(&seen, work[i].work.site, bool);
        if (!*site_seen)
            work[--kept] = work[i];
        else if (work[i].work.sequence > queue->folded_through)
            queue->folded_through = work[i].work.sequence;
        *site_seen = true;
    }
    queue->first = kept;
    queue->left_by_folding = queue_length(queue);
    map_clear(&seen);
}

struct queued_work *queue_add(struct queue *queue)
{
    if (queue_length(queue) >= MOST_QUEUED &&
        queue_length(queue) > queue->left_by_folding * 3 / 2) {
        drop_finished(queue);
        fold(queue);
    }
    if (queue->work.count == queue->work.capacity && queue->first > queue->work.count / 4)
        drop_finished(queue);
    return ARRAY_EXTEND(&queue->work);
}

void queue_advance(struct queue *queue, uint64_t marker, uint64_t finished)
{
    queue->marker = marker;
    queue->finished = finished;
    while (queue_length(queue) && queue->work.items[queue->first].work.sequence <= finished)
        queue->first++;
    if (queue_length(queue))
        return;
    queue->first = queue->work.count = queue->left_by_folding = 0;
    if (queue->work.capacity > ROOM_KEPT_WHEN_IDLE)
        ARRAY_FREE(&queue->work);
}

void queue_forget(struct queue *queue)
{
    ARRAY_FREE(&queue->work);
    *queue = (struct queue){.marker = queue->marker, .finished = queue->finished};
}

void queue_list(struct work_list *list, const struct queue *queue, uint64_t furthest,
                uint64_t last_free, enum work_choice choice)
{
    for (size_t i = queue->first; i < queue->work.count; i++) {
        const struct queued_work *queued = &queue->work.items[i];
        bool could_start = queued->work.behind <= furthest && queued->work.sequence <= last_free;
        bool is_harmless = choice == WORK_POSSIBLY_FAULTING && !work_can_fault(queued->kind);
        if ((could_start && !is_harmless) || choice == WORK_UNFINISHED)
            ARRAY_APPEND(&list->work, *queued);
    }
    list->folded |= queue->folded_through > queue->finished;
}

void work_list_fold(struct work_list *list, size_t most)
{
    struct map later = {0}; /* site -> how many are still to come */
    FOR_EACH (queued, &list->work)
        ++*MAP_INSERT(&later, queued->work.site, size_t);
    size_t kept = 0, excess = list->work.count > most ? list->work.count - most : 0;
    FOR_EACH (queued, &list->work) {
        bool is_dropped = --*MAP_INSERT(&later, queued->work.site, size_t) && excess;
        excess -= is_dropped;
        list->folded |= is_dropped;
        if (!is_dropped)
            list->work.items[kept++] = *queued;
    }
    list->work.count = kept;
    map_clear(&later);
}

static int by_sequence(const void *left, const void *right)
{
    uint64_t a = ((const struct queued_work *)left)->work.sequence;
    uint64_t b = ((const struct queued_work *)right)->work.sequence;
    return (a > b) - (a < b);
}

void work_list_sort(struct work_list *list)
{
    if (list->work.count)
        qsort(list->work.items, list->work.count, sizeof list->work.items[0], by_sequence);
}
