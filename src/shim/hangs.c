#include "shim/hangs.h"

#include "shim/contexts.h"
#include "shim/door.h"
#include "shim/gate.h"
#include "shim/graphs.h"
#include "shim/live_log.h"
#include "shim/log_output.h"
#include "shim/recorder.h"
#include "shim/streams.h"
#include "shim/thread.h"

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

static uint64_t advances_that_count(const struct context *context)
{
    uint64_t advances = 0;
    FOR_EACH (other, &contexts.all)
        if (*other == context || context->may_wait_for_others)
            advances += (*other)->advances;
    return advances;
}

static bool has_stalled(struct context *context, uint64_t now)
{
    if (context->dead || context->destroyed || context->is_dying)
        return false;
    uint64_t advances = advances_that_count(context);
    if (advances != context->advances_seen || !context->quiet_since ||
        !is_known_to_be_busy(context, threads_blocked(false))) {
        context->advances_seen = advances;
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
    size_t count = running.work.count;
    FOR_EACH (queued, &running.work)
        graph_record_running_nodes(&queued->work);
    ARRAY_FREE(&running.work);
    /* All its work waits for another context, which is judged by itself. */
    if (!count) {
        context->quiet_since = now;
        return;
    }
    threads_blocked(true);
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
