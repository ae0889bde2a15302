#include "shim/watcher.h"

#include "base/threads.h"
#include "shim/contexts.h"
#include "shim/door.h"
#include "shim/exit.h"
#include "shim/gate.h"
#include "shim/graphs.h"
#include "shim/live_log.h"
#include "shim/recorder.h"
#include "shim/streams.h"
#include "shim/thread.h"

#include <unistd.h>

enum {
    INTERVAL_US = 50000
};

/* Work without a marker behind it may have finished long ago, unless a thread still waits. */
static bool is_known_to_be_busy(const struct context *context, bool a_thread_waits)
{
    MAP_FOR_EACH (struct stream, stream, &streams) {
        bool awaits_marker = stream->marker_seen < stream->marker_queued;
        bool has_unmarked_work = stream->slot.host && stream->finished < stream->last_sequence;
        if (stream->context == context && (awaits_marker || (has_unmarked_work && a_thread_waits)))
            return true;
    }
    return false;
}

static bool has_stalled(struct context *context, uint64_t now)
{
    if (context->dead || context->destroyed)
        return false;
    if (context->advances != context->advances_seen || !context->quiet_since ||
        !is_known_to_be_busy(context, threads_blocked(false))) {
        context->advances_seen = context->advances;
        context->quiet_since = now;
        context->hang_reported = false;
    }
    return !context->hang_reported && now - context->quiet_since >= tracer_options.hang_timeout;
}

static void report_hang(struct context *context, uint64_t now)
{
    struct work_list running =
        queues_list(&recorded()->queues, &recorded()->catalog, context->id, WORK_POSSIBLY_RUNNING);
    FOR_EACH (queued, &running.work)
        graph_record_running_nodes(&queued->work);
    ARRAY_FREE(&running.work);
    threads_blocked(true);
    long failing = live_log_count();
    record(&(struct stall_event){EVENT_HEAD(EVENT_STALL, stall_event), context->id, now,
                                 now - context->quiet_since}
                .head);
    context->hang_reported = true;
    if (tracer_options.on_hang == ON_HANG_KILL && live_log_count() > failing) {
        live_log_write("launchtrace: killing this process, as on-hang says\n");
        gate_tell(GATE_KILL_JOB);
        kill(getpid(), SIGKILL);
    }
}

static void look_for_hangs(void)
{
    for (size_t i = 0; i < contexts.all.count; i++) {
        struct context *context = contexts.all.items[i];
        if (!has_stalled(context, recorder_time()))
            continue;
        /* Markers also stop at a fault. A thread that waits would have noticed one. */
        if (!threads_blocked(false)) {
            tracer_unlock();
            context_check_for_fault(context);
            tracer_lock();
            streams_advance();
        }
        if (has_stalled(context, recorder_time()))
            report_hang(context, recorder_time());
    }
}

static void look(void *unused)
{
    (void)unused;
    tracer_lock();
    if (tracer_state == TRACER_TRACING) {
        streams_advance();
        if (tracer_options.hang_timeout)
            look_for_hangs();
    }
    tracer_unlock();
}

static void *watch(void *unused)
{
    pthread_setname_np(pthread_self(), "launchtrace");
    while (tracer_state == TRACER_TRACING) {
        usleep(INTERVAL_US);
        through_door(look, NULL);
    }
    return unused;
}

void watcher_start(void)
{
    static bool started;
    if (started)
        return;
    started = true;
    pthread_t thread;
    if (start_quiet_thread(&thread, watch, NULL)) {
        pthread_detach(thread);
    } else if (tracer_options.hang_timeout) {
        tracer_lock();
        record_not_traced("hangs cannot be watched, because no thread could be started", NULL);
        tracer_unlock();
    }
}
