#include "trace/queues.h"

#include <string.h>

/* With markers, progress events keep a queue far below MOST_QUEUED. */
enum {
    MOST_QUEUED = 16384,
    MOST_DEPENDENCIES = 1024
};

static struct queue *queue_of(const struct queues *queues, uint32_t stream)
{
    return stream >= 1 && stream <= queues->streams.count ? &queues->streams.items[stream - 1]
                                                          : NULL;
}

/* Keeps each site's latest work in the older half, and all of the newer half. */
static void fold(struct queue *queue)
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
    map_clear(&seen);
}

static void drop_finished(struct queue *queue)
{
    queue->work.count -= queue->first;
    memmove(queue->work.items, queue->work.items + queue->first,
            queue->work.count * sizeof queue->work.items[0]);
    queue->first = 0;
}

static void add_work(struct queue *queue, const struct work_event *work, uint32_t label)
{
    if (queue->work.count && queue->work.count == queue->work.capacity) {
        if (queue->first == 0 && queue->work.count >= MOST_QUEUED)
            fold(queue);
        if (queue->first >= queue->work.count / 4 || queue->work.count >= MOST_QUEUED)
            drop_finished(queue);
    }
    ARRAY_APPEND(&queue->work, (struct queued_work){*work, label});
}

static void advance(struct queue *queue, const struct progress_event *progress)
{
    queue->marker = progress->marker;
    queue->finished = progress->finished;
    while (queue->first < queue->work.count &&
           queue->work.items[queue->first].work.sequence <= queue->finished)
        queue->first++;
    if (queue->first == queue->work.count) {
        ARRAY_FREE(&queue->work);
        queue->first = 0;
    }
}

/* Forgetting a dependency can only add suspects. */
static void add_dependency(struct queue *queue, struct dependency dependency)
{
    if (queue->dependencies.count == MOST_DEPENDENCIES) {
        queue->dependencies.count /= 2;
        memmove(queue->dependencies.items, queue->dependencies.items + queue->dependencies.count,
                queue->dependencies.count * sizeof dependency);
    }
    ARRAY_APPEND(&queue->dependencies, dependency);
}

void queues_feed(struct queues *queues, const struct event *event, uint32_t label)
{
    const struct work_event *work = (const void *)event;
    const struct progress_event *progress = (const void *)event;
    const struct dependency_event *wait = (const void *)event;
    struct queue *queue;
    if (event->type == EVENT_WORK && work->sequence && (queue = queue_of(queues, work->stream))) {
        queues->last_sequence = work->sequence;
        add_work(queue, work, label);
    } else if (event->type == EVENT_PROGRESS && (queue = queue_of(queues, progress->stream))) {
        advance(queue, progress);
    } else if (event->type == EVENT_DEPENDENCY && (queue = queue_of(queues, wait->stream))) {
        add_dependency(
            queue, (struct dependency){queues->last_sequence, wait->marker, wait->other_stream});
    } else if (event->type == EVENT_STREAM) {
        ARRAY_APPEND(&queues->streams, (struct queue){0});
    }
}

bool queues_finished(const struct queues *queues, const struct work_event *work)
{
    const struct queue *queue = queue_of(queues, work->stream);
    return !queue || work->sequence <= queue->finished;
}

/* Work above this sequence number waits for a marker that another stream has not written. */
static uint64_t held_back_after(const struct queues *queues, const struct queue *queue)
{
    FOR_EACH (dependency, &queue->dependencies) {
        const struct queue *other = queue_of(queues, dependency->other_stream);
        if (other && other->marker < dependency->marker)
            return dependency->after;
    }
    return UINT64_MAX;
}

static void list_queue(struct work_list *list, const struct queues *queues,
                       const struct catalog *catalog, const struct queue *queue,
                       enum work_choice choice)
{
    uint64_t last_free = held_back_after(queues, queue);
    for (size_t i = queue->first; i < queue->work.count; i++) {
        const struct work_event *work = &queue->work.items[i].work;
        bool could_start = work->behind <= queue->marker && work->sequence <= last_free;
        bool is_harmless = choice == WORK_POSSIBLY_FAULTING &&
                           !work_can_fault(catalog_site(catalog, work->site)->kind);
        if ((could_start && !is_harmless) || choice == WORK_UNFINISHED)
            ARRAY_APPEND(&list->work, queue->work.items[i]);
    }
    list->folded |= queue->folded_through > queue->finished;
}

static int by_sequence(const void *left, const void *right)
{
    uint64_t a = ((const struct queued_work *)left)->work.sequence;
    uint64_t b = ((const struct queued_work *)right)->work.sequence;
    return (a > b) - (a < b);
}

struct work_list queues_list(const struct queues *queues, const struct catalog *catalog,
                             uint32_t context, enum work_choice choice)
{
    struct work_list list = {0};
    for (uint32_t stream = 1; stream <= queues->streams.count; stream++)
        if (!context || catalog_stream(catalog, stream)->context == context)
            list_queue(&list, queues, catalog, queue_of(queues, stream), choice);
    if (list.work.count)
        qsort(list.work.items, list.work.count, sizeof list.work.items[0], by_sequence);
    return list;
}

void queues_forget(struct queues *queues)
{
    FOR_EACH (queue, &queues->streams) {
        ARRAY_FREE(&queue->work);
        ARRAY_FREE(&queue->dependencies);
        queue->first = 0;
        queue->folded_through = 0;
    }
}

void queues_free(struct queues *queues)
{
    queues_forget(queues);
    ARRAY_FREE(&queues->streams);
}
