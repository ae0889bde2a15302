#include "diagnose/queues.h"

enum {
    MOST_DEPENDENCIES = 1024
};

struct dependency {
    uint64_t after; /* it holds back work with a higher sequence number */
    uint64_t marker;
    uint32_t other_stream;
};

struct stream_queue {
    uint32_t stream;
    struct queue queue;
    struct queue restated; /* takes the queue's place once it is whole */
    ARRAY(struct dependency) dependencies;
};

static struct stream_queue *queue_for(struct queues *queues, uint32_t stream)
{
    if (!queues->latest || queues->latest->stream != stream) {
        queues->latest = MAP_INSERT(&queues->streams, stream, struct stream_queue);
        queues->latest->stream = stream;
    }
    return queues->latest;
}

static void add_work(struct queues *queues, const struct catalog *catalog,
                     const struct work_event *work, uint32_t label, bool is_restated)
{
    const struct site *site = catalog_site(catalog, work->site);
    if (!work->sequence || (site->flags & SITE_CAPTURED) ||
        !catalog_stream(catalog, work->stream)->id)
        return;
    if (work->sequence > queues->last_sequence)
        queues->last_sequence = work->sequence;
    struct stream_queue *stream = queue_for(queues, work->stream);
    struct queued_work *queued = queue_add(is_restated ? &stream->restated : &stream->queue);
    *queued = (struct queued_work){.label = label, .kind = (uint8_t)site->kind};
    queued->work = *work;
}

/* The size limit may have dropped the start of the list. */
static void restate(struct stream_queue *stream, const struct queue_event *event)
{
    bool is_whole = queue_length(&stream->restated) == event->count;
    queue_forget(is_whole ? &stream->queue : &stream->restated);
    if (is_whole) {
        stream->queue = stream->restated;
        stream->queue.folded_through = event->folded_through;
        queue_advance(&stream->queue, event->marker, event->finished);
    }
    stream->restated = (struct queue){0};
}

/* Forgetting a dependency can only add suspects. */
static void add_dependency(struct queues *queues, const struct dependency_event *event)
{
    struct stream_queue *stream = queue_for(queues, event->stream);
    if (stream->dependencies.count == MOST_DEPENDENCIES)
        ARRAY_DROP_FIRST(&stream->dependencies, MOST_DEPENDENCIES / 2);
    ARRAY_APPEND(&stream->dependencies,
                 (struct dependency){queues->last_sequence, event->marker, event->other_stream});
}

static void forget(struct stream_queue *stream)
{
    queue_forget(&stream->queue);
    queue_forget(&stream->restated);
    ARRAY_FREE(&stream->dependencies);
}

static void end_stream(struct queues *queues, uint32_t id)
{
    struct stream_queue *stream = queue_for(queues, id);
    forget(stream);
    map_remove(&queues->streams, stream);
    queues->latest = NULL;
}

#define AS(type) ((const struct type *)event)

void queues_feed(struct queues *queues, const struct catalog *catalog, const struct event *event,
                 uint32_t label)
{
    if (event->type == EVENT_WORK)
        add_work(queues, catalog, AS(work_event), label, false);
    else if (event->type == EVENT_PROGRESS)
        queue_advance(&queue_for(queues, AS(progress_event)->stream)->queue,
                      AS(progress_event)->marker, AS(progress_event)->finished);
    else if (event->type == EVENT_DEPENDENCY)
        add_dependency(queues, AS(dependency_event));
    else if (event->type == EVENT_UNFINISHED)
        add_work(queues, catalog, &AS(unfinished_event)->work, AS(unfinished_event)->label, true);
    else if (event->type == EVENT_QUEUE)
        restate(queue_for(queues, AS(queue_event)->stream), AS(queue_event));
    else if (event->type == EVENT_STREAM_END)
        end_stream(queues, AS(stream_end_event)->stream);
}

bool queues_finished(const struct queues *queues, const struct work_event *work)
{
    const struct stream_queue *stream = MAP_FIND(&queues->streams, work->stream);
    return !stream || work->sequence <= stream->queue.finished;
}

static uint64_t held_back_after(const struct queues *queues, const struct stream_queue *stream)
{
    FOR_EACH (dependency, &stream->dependencies) {
        const struct stream_queue *other = MAP_FIND(&queues->streams, dependency->other_stream);
        if (other && other->queue.marker < dependency->marker)
            return dependency->after;
    }
    return UINT64_MAX;
}

struct work_list queues_list(const struct queues *queues, const struct catalog *catalog,
                             uint32_t context, enum work_choice choice)
{
    struct work_list list = {0};
    bool may_be_further = catalog->process.flags & PROCESS_EVENT_MARKERS;
    MAP_FOR_EACH (struct stream_queue, stream, &queues->streams)
        if (!context || catalog_stream(catalog, stream->stream)->context == context)
            queue_list(&list, &stream->queue, may_be_further ? UINT64_MAX : stream->queue.marker,
                       may_be_further ? UINT64_MAX : held_back_after(queues, stream), choice);
    work_list_sort(&list);
    return list;
}

void queues_forget(struct queues *queues)
{
    MAP_FOR_EACH (struct stream_queue, stream, &queues->streams)
        forget(stream);
}

void queues_free(struct queues *queues)
{
    queues_forget(queues);
    map_clear(&queues->streams);
    queues->latest = NULL;
}
