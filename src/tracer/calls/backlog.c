#include "tracer/calls/backlog.h"

#include "tracer/journal/definitions.h"
#include "tracer/model/context_use.h"
#include "tracer/model/contexts.h"

#include <unistd.h>

/* With markers, driver 580 waits at about 35,000 graph nodes or 510 pieces of work. */
enum {
    MOST_NODES = 16000,
    NODES_FOR_ANY_WORK = MOST_NODES / 400,
    STEP_US = 100,
    STEPS_A_CHECK = 10
};

/* The GPU may be waiting for something that the program does only after this launch. */
#define PATIENCE_NS UINT64_C(1000000000)

static uint64_t weight_of(const struct site *site)
{
    const struct graph *graph =
        catalog_graph(&recorded()->catalog, site->kind == WORK_GRAPH ? site->kernel : 0);
    uint64_t nodes = graph->nodes.count * (graph->definition.markers == GRAPH_MARKED ? 2 : 1);
    return nodes > NODES_FOR_ANY_WORK ? nodes : NODES_FOR_ANY_WORK;
}

void backlog_add(struct stream *stream, const struct site *site)
{
    stream->backlog += weight_of(site);
}

static void measure(struct stream *stream)
{
    stream_advance(stream, 0);
    const struct queue *queue = &recorded()->queues.streams.items[stream->id - 1];
    stream->backlog = 0;
    for (size_t i = queue->first; i < queue->work.count; i++)
        backlog_add(stream, catalog_site(&recorded()->catalog, queue->work.items[i].work.site));
}

void backlog_wait_for_room(struct stream *stream)
{
    if (stream->backlog <= MOST_NODES || !stream->slot.host || stream->refuses_markers)
        return;
    measure(stream);
    for (int step = 1; stream->backlog > MOST_NODES; step++) {
        if (stream->finished != stream->finished_at_last_wait || !stream->waiting_since) {
            stream->finished_at_last_wait = stream->finished;
            stream->waiting_since = recorder_time();
        }
        if (stream->marker_seen == stream->marker_queued ||
            recorder_time() - stream->waiting_since > PATIENCE_NS)
            return;
        tracer_unlock();
        usleep(STEP_US);
        bool has_died = step % STEPS_A_CHECK == 0 && context_error(stream->context->handle);
        tracer_lock();
        if (has_died)
            return;
        measure(stream);
    }
}
