#include "tracer/watch/watcher.h"

#include "base/clock.h"
#include "base/threads.h"
#include "tracer/guard/locks.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/context_use.h"
#include "tracer/model/stream_table.h"
#include "tracer/watch/faults.h"
#include "tracer/watch/hangs.h"
#include "tracer/watch/heartbeat.h"

#include <stdatomic.h>
#include <unistd.h>

enum {
    INTERVAL_NS = 50000000,
    STEP_US = 1000,
    STEPS_UNTIL_STUCK = 1000,
    LEAST_CPU_NS = 2000000, /* in those steps, if it is at work */
    GRACE_S = 10
};

static pthread_t watcher;
static _Atomic bool is_running, may_call_cuda = true, is_calling_cuda, exit_is_waiting;
static void (*_Atomic errand)(void *);
static void *errand_argument;
static const struct thread *_Atomic exiting_thread;
static uint64_t next_look;

/* Markers also stop at a fault. */
static void look_for_fault(struct context *context)
{
    if (context->advances != context->watch.advances_at_last_look ||
        !context->watch.last_advance_time) {
        context->watch.advances_at_last_look = context->advances;
        context->watch.last_advance_time = journal_time();
        return;
    }
    /* A thread that waits will notice a fault itself, and may hold a lock that creating an event
     * needs. */
    if (context->dead || context->destroyed || threads_blocked_on(context->handle) ||
        !context_has_unfinished_work(context, NULL))
        return;
    int error = context->foreseen_error;
    bool is_overdue =
        tracer_options.hang_timeout &&
        journal_time() - context->watch.last_advance_time >= tracer_options.hang_timeout;
    if (error && is_overdue)
        fault_noticed(thread_self(), context->handle, error, NOTICED_BY_HANG_CHECK);
    else if (!error && (error = context_error(context->handle)))
        fault_foreseen(context, error);
}

/* The driver cannot be shutting down then. */
static bool exiting_thread_is_in_cuda(void)
{
    const struct thread *thread = exiting_thread;
    return tracer_options.hang_timeout && (exit_is_waiting || (thread && thread->blocked_in));
}

static void look(void *unused)
{
    (void)unused;
    is_calling_cuda = true;
    bool calls_cuda = may_call_cuda;
    if (calls_cuda)
        heartbeat_check();
    bool can_see_progress = calls_cuda || markers_are_written() || exiting_thread_is_in_cuda();
    if (can_see_progress)
        streams_query_events(NULL);
    streams_advance();
    FOR_EACH_CONTEXT (context)
        if (calls_cuda && tracer_state == TRACER_TRACING)
            look_for_fault(context);
    is_calling_cuda = false;
    if (tracer_state == TRACER_TRACING && tracer_options.hang_timeout && can_see_progress)
        look_for_hangs();
    next_look = journal_time() + INTERVAL_NS;
}

/* The analyst runs as the job ends. */
static void tend(void *unused)
{
    (void)unused;
    journal_tend();
}

/* The program may fork only while this thread sleeps. An allocator without fork handlers, such as
 * AddressSanitizer's, would otherwise stay locked in the child. */
static void sleep_until_needed(void)
{
    forks_release();
    journal_wait(next_look);
    forks_hold();
}

static void *watch(void *unused)
{
    pthread_setname_np(pthread_self(), "launchtrace");
    mark_background_thread();
    next_look = journal_time() + INTERVAL_NS;
    while (sleep_until_needed(), tracer_state == TRACER_TRACING) {
        void (*job)(void *) = errand;
        if (job) {
            guarded(job, errand_argument);
            errand = NULL;
        } else if (journal_time() >= next_look) {
            guarded(look, NULL);
        }
        guarded(tend, NULL);
    }
    is_running = false;
    forks_release();
    return unused;
}

void watcher_start(void)
{
    static _Atomic bool was_started;
    if (atomic_exchange(&was_started, true))
        return;
    forks_hold(); /* for the new thread, which may allocate before it runs any code of ours */
    if (start_quiet_thread(&watcher, watch, NULL)) {
        pthread_detach(watcher);
        is_running = true;
        return;
    }
    forks_release();
    if (tracer_options.hang_timeout)
        record_not_traced("hangs cannot be watched, because no thread could be started", NULL);
}

bool watcher_is_running(void)
{
    return is_running && tracer_state == TRACER_TRACING;
}

void watcher_keep_watch(void)
{
    if (!is_background_thread() || journal_time() < next_look)
        return;
    look(NULL);
    tend(NULL);
    guard_do_chores();
}

static void wait_until_out_of_cuda(void)
{
    for (int step = 0; is_calling_cuda && step < STEPS_UNTIL_STUCK; step++)
        usleep(STEP_US);
}

void watcher_leave_cuda_alone(const struct thread *exiting)
{
    exiting_thread = exiting;
    may_call_cuda = false;
    wait_until_out_of_cuda();
}

void watcher_note_exit_wait(bool is_waiting)
{
    exit_is_waiting = is_waiting;
    if (!is_waiting)
        wait_until_out_of_cuda();
}

void watcher_note_return(struct thread *thread)
{
    if (thread != exiting_thread)
        return;
    thread->blocked_in = 0; /* again, in an order that the tracer's thread can rely on */
    wait_until_out_of_cuda();
}

/* A thread that waits for a lock uses next to no CPU time. */
bool watcher_do(void (*job)(void *), void *argument)
{
    clockid_t cpu_clock;
    if (pthread_getcpuclockid(watcher, &cpu_clock) != 0)
        return false;
    static _Atomic bool is_taken;
    for (int step = 0; atomic_exchange(&is_taken, true); step++)
        if (step == STEPS_UNTIL_STUCK || usleep(STEP_US))
            return false;
    errand_argument = argument;
    errand = job;
    uint64_t deadline = journal_time() + tracer_options.exit_wait + GRACE_S * UINT64_C(1000000000);
    uint64_t used = clock_now(cpu_clock);
    for (int step = 1; errand && journal_time() < deadline; step++) {
        usleep(STEP_US);
        if (step % STEPS_UNTIL_STUCK)
            continue;
        uint64_t before = used;
        used = clock_now(cpu_clock);
        if (used - before < LEAST_CPU_NS)
            break;
    }
    bool is_done = errand == NULL;
    is_taken = !is_done;
    return is_done;
}
