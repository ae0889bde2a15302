#include "tracer/watch/hangs.h"

#include "protocol/gate.h"
#include "tracer/guard/guard.h"
#include "tracer/host/log_output.h"
#include "tracer/journal/definitions.h"
#include "tracer/live/live.h"
#include "tracer/model/contexts.h"
#include "tracer/model/graphs.h"
#include "tracer/model/streams.h"
#include "tracer/model/threads.h"

#include <unistd.h>

/* Work without a marker behind it may have finished long ago, unless a thread still waits. */
static bool is_known_to_be_busy(const struct context *context, bool a_thread_waits)
{
    MAP_FOR_EACH (struct stream, stream, &streams) {
        bool awaits_marker = stream->marker_seen < stream->marker_queued;
        bool has_unmarked_work = (stream->slot.host || stream->kind == STREAM_UNKNOWN) &&
                                 stream->finished < stream->last_sequence;
        if (stream->context == context && (awaits_marker || (has_unmarked_work && a_thread_waits)))
            return true;
    }
    return false;
}

static bool may_wait_for_another_context(const struct work_event *work)
{
    const struct catalog *catalog = &recorded()->catalog;
    const struct site *site = catalog_site(catalog, work->site);
    if (site->kind != WORK_GRAPH)
        return site->kind == WORK_OPERATION || site->kind == WORK_WAIT;
    FOR_EACH (node, &catalog_graph(catalog, site->kernel)->nodes) {
        uint32_t kind = catalog_site(catalog, node->site)->kind;
        if (kind == WORK_OPERATION || kind == WORK_WAIT)
            return true;
    }
    return false;
}

/* Work that waits for another context is as hung as that one, which is judged by itself. */
static bool is_held_by_others(const struct context *context, const struct work_list *running,
                              uint64_t now)
{
    bool another_advances = false;
    FOR_EACH (other, &contexts.all)
        another_advances |=
            *other != context && now - (*other)->last_advance_time < tracer_options.hang_timeout;
    FOR_EACH (queued, &running->work)
        if (!another_advances || !may_wait_for_another_context(&queued->work))
            return false;
    return true;
}

static bool has_stalled(struct context *context, uint64_t now)
{
    if (context->dead || context->destroyed || context->foreseen_error)
        return false;
    if (context->advances != context->advances_seen || !context->quiet_since ||
        !is_known_to_be_busy(context, threads_blocked_on(context->handle))) {
        context->advances_seen = context->advances;
        context->quiet_since = now;
        context->hang_reported = false;
    }
    return !context->hang_reported && now - context->quiet_since >= tracer_options.hang_timeout;
}

static void kill_process(void)
{
    log_output_add("launchtrace: killing this process, as on-hang says\n");
    log_output_flush_at_end();
    gate_tell(GATE_KILL_JOB);
    kill(getpid(), SIGKILL);
}

static void report_hang(struct context *context, uint64_t now)
{
    struct work_list running =
        queues_list(&recorded()->queues, &recorded()->catalog, context->id, WORK_POSSIBLY_RUNNING);
    bool is_held = is_held_by_others(context, &running, now);
    for (size_t i = 0; !is_held && i < running.work.count; i++)
        graph_record_running_nodes(&running.work.items[i].work);
    ARRAY_FREE(&running.work);
    if (is_held) {
        context->quiet_since = now;
        return;
    }
    threads_record_blocked();
    long failing = live_log_count();
    record(&(struct stall_event){EVENT_HEAD(EVENT_STALL, stall_event), context->id, now,
                                 now - context->quiet_since}
                .head);
    context->hang_reported = true;
    if (tracer_options.on_hang == ON_HANG_KILL && live_log_count() > failing)
        kill_process();
}

void look_for_hangs(void)
{
    FOR_EACH (context, &contexts.all)
        if (has_stalled(*context, recorder_time()))
            report_hang(*context, recorder_time());
}
