#include "tracer/watch/hangs.h"

#include "tracer/guard/guard.h"
#include "tracer/journal/evidence.h"
#include "tracer/journal/journal.h"
#include "tracer/model/graphs.h"
#include "tracer/model/stream_table.h"

struct business {
    const struct context *context;
    bool a_thread_waits, is_known;
};

/* Work without a marker behind it may have finished long ago, unless a thread still waits. */
static bool note_business(struct stream *stream, void *data) NEEDS(stream->lock)
{
    struct business *business = data;
    bool has_unmarked_work = (stream->has_markers || stream->kind == STREAM_UNKNOWN) &&
                             stream_has_unfinished_work(stream);
    business->is_known |=
        stream->context == business->context &&
        (stream_awaits_marker(stream) || (has_unmarked_work && business->a_thread_waits));
    return false;
}

static bool is_known_to_be_busy(const struct context *context)
{
    struct business business = {context, threads_blocked_on(context->handle)};
    streams_visit(BUSY_STREAMS, note_business, &business);
    return business.is_known;
}

/* Work that waits for another context is as hung as that one, which is judged by itself. */
static bool is_held_by_others(const struct context *context, const struct work_list *running,
                              uint64_t now)
{
    bool another_advances = false;
    FOR_EACH_CONTEXT (other)
        another_advances |=
            other != context && now - other->watch.last_advance_time < tracer_options.hang_timeout;
    FOR_EACH (queued, &running->work)
        if (!another_advances || !queued->may_wait_outside)
            return false;
    return true;
}

static bool has_stalled(struct context *context, uint64_t now)
{
    struct progress_watch *watch = &context->watch;
    if (context->dead || context->destroyed || context->foreseen_error)
        return false;
    if (!watch->quiet_since || !is_known_to_be_busy(context) ||
        context->advances != watch->advances_seen) {
        watch->advances_seen = context->advances;
        watch->quiet_since = now;
        watch->hang_reported = false;
    }
    return !watch->hang_reported && now - watch->quiet_since >= tracer_options.hang_timeout;
}

static void record_stall(const struct context *context, struct work_list *running, uint64_t now)
{
    struct cause cause = {{running->work.items[0].work.site}};
    if (failure_is_new(EVENT_STALL, cause)) {
        record_suspects(SUSPECTED_OF_HANG, running, 0);
        FOR_EACH (queued, &running->work)
            graph_record_running_nodes(queued);
        threads_record_blocked();
    }
    streams_note_stall();
    record_failure(&(struct stall_event){EVENT_HEAD(EVENT_STALL, stall_event), context->id, now,
                                         now - context->watch.quiet_since}
                        .head,
                   cause, NULL);
}

static void report_hang(struct context *context, uint64_t now)
{
    struct work_list running = streams_list_work(context, WORK_POSSIBLY_RUNNING);
    if (!running.work.count || is_held_by_others(context, &running, now)) {
        context->watch.quiet_since = now;
    } else {
        record_stall(context, &running, now);
        context->watch.hang_reported = true;
    }
    ARRAY_FREE(&running.work);
}

void look_for_hangs(void)
{
    FOR_EACH_CONTEXT (context)
        if (has_stalled(context, journal_time()))
            report_hang(context, journal_time());
}
