#include "tracer/watch/restating.h"

#include "tracer/guard/guard.h"
#include "tracer/journal/evidence.h"
#include "tracer/journal/journal.h"
#include "tracer/model/printf_buffer.h"
#include "tracer/model/stream_table.h"

/* Work that is newer than the last round can wait for the next. */
static _Atomic uint64_t sequence_at_last_round;

static bool restate_if_old(struct stream *stream, void *through) NEEDS(stream->lock)
{
    const struct queue *queue = &stream->queue;
    stream_advance(stream, 0);
    if (queue_length(queue) &&
        queue->work.items[queue->first].work.sequence <= *(uint64_t *)through)
        stream_restate(stream, record);
    return false;
}

static void restate_work(uint64_t through)
{
    streams_visit(BUSY_STREAMS, restate_if_old, &through);
    record(
        &(struct hung_event){EVENT_HEAD(EVENT_HUNG, hung_event), .through = streams_hung_through()}
             .head);
}

void restate_if_due(void)
{
    if (!journal_restating_begins())
        return;
    /* A forked child has only its parent's model. */
    if (tracer_state == TRACER_TRACING) {
        uint64_t through = sequence_at_last_round;
        sequence_at_last_round = journal_last_sequence();
        restate_work(through);
        printf_restate();
    }
    restate_failures();
    journal_restating_ends();
}

void restate_at_end(void)
{
    restate_work(UINT64_MAX);
}
