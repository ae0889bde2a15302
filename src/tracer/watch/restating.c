#include "tracer/watch/restating.h"

#include "tracer/guard/guard.h"
#include "tracer/journal/evidence.h"
#include "tracer/journal/journal.h"
#include "tracer/model/printf_buffer.h"
#include "tracer/model/stream_table.h"

#include <stdatomic.h>

/* Work that is newer than the last round can wait for the next. */
static _Atomic uint64_t sequence_at_last_round = UINT64_MAX;

struct round {
    uint64_t through;
    size_t streams; /* that have old work, and share the room */
};

static bool has_old_work(struct stream *stream, const struct round *round) NEEDS(stream->lock)
{
    const struct queue *queue = &stream->queue;
    return queue_length(queue) && queue->work.items[queue->first].work.sequence <= round->through;
}

static bool count_if_old(struct stream *stream, void *data) NEEDS(stream->lock)
{
    struct round *round = data;
    stream_advance(stream, 0);
    round->streams += has_old_work(stream, round);
    return false;
}

static bool restate_if_old(struct stream *stream, void *data) NEEDS(stream->lock)
{
    const struct round *round = data;
    if (round->streams && has_old_work(stream, round))
        stream_restate(stream, evidence_room() / round->streams, record);
    return false;
}

static void restate(uint64_t through)
{
    /* A forked child has only its parent's model. */
    if (tracer_state == TRACER_TRACING) {
        struct round round = {through};
        streams_visit(BUSY_STREAMS, count_if_old, &round);
        streams_visit(BUSY_STREAMS, restate_if_old, &round);
        record(&(struct hung_event){EVENT_HEAD(EVENT_HUNG, hung_event),
                                    .through = streams_hung_through()}
                    .head);
        printf_restate();
    }
    restate_failures();
}

void restate_if_due(void)
{
    if (!journal_restating_begins())
        return;
    restate(atomic_exchange(&sequence_at_last_round, journal_last_sequence()));
    journal_restating_ends();
}

void restate_at_end(void)
{
    streams_advance();
    if (journal_is_half_full())
        restate(UINT64_MAX);
}
