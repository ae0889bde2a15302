#include "tracer/calls/backlog.h"

#include "tracer/journal/journal.h"
#include "tracer/model/context_use.h"

#include <unistd.h>

/* Driver 580 waits at about 35,000 graph nodes, or at 1,021 pieces of work and written markers. */
enum {
    MOST_NODES = 16000,
    MOST_PIECES = 1000,
    MOST_WITH_WRITTEN_MARKERS = 400,
    STEP_US = 100,
    STEPS_A_CHECK = 10
};

/* The GPU may be waiting for something that the program does only after this launch. */
#define PATIENCE_NS UINT64_C(1000000000)

uint32_t backlog_weight(uint32_t nodes)
{
    uint32_t least = MOST_NODES / (markers_are_written() ? MOST_WITH_WRITTEN_MARKERS : MOST_PIECES);
    return nodes > least ? nodes : least;
}

static bool may_be_full(struct stream *stream)
{
    lock_take(&stream->lock);
    bool may_be = stream->backlog > MOST_NODES && stream->has_markers && !stream->refuses_markers;
    lock_release(&stream->lock);
    return may_be;
}

static bool is_worth_waiting(struct stream *stream) NEEDS(stream->lock)
{
    stream_advance(stream, 0);
    stream->backlog = 0;
    for (size_t i = stream->queue.first; i < stream->queue.work.count; i++)
        stream->backlog += stream->queue.work.items[i].weight;
    if (stream->backlog <= MOST_NODES)
        return false;
    if (stream->finished != stream->finished_at_last_wait || !stream->waiting_since) {
        stream->finished_at_last_wait = stream->finished;
        stream->waiting_since = journal_time();
    }
    return stream_may_await_marker(stream) && journal_time() - stream->waiting_since <= PATIENCE_NS;
}

void backlog_wait_for_room(struct stream *stream)
{
    for (int step = 1; may_be_full(stream); step++) {
        stream_query_events(stream_ref_to(stream));
        lock_take(&stream->lock);
        bool waits = is_worth_waiting(stream);
        lock_release(&stream->lock);
        if (!waits)
            return;
        usleep(STEP_US);
        if (step % STEPS_A_CHECK == 0 && context_error(stream->context->handle))
            return;
    }
}
