#include "tracer/watch/exit.h"

#include "tracer/checks/checks.h"
#include "tracer/host/log_output.h"
#include "tracer/journal/journal.h"
#include "tracer/model/printf_buffer.h"
#include "tracer/model/stream_table.h"
#include "tracer/watch/heartbeat.h"
#include "tracer/watch/own_waits.h"
#include "tracer/watch/watcher.h"

#include <signal.h>
#include <stdatomic.h>

static _Thread_local bool has_waited_at_exit;
static _Atomic bool was_cut_short;

/* Python's faulthandler takes these in many a process, and does not call exit. */
static bool is_a_crash(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
           number == SIGABRT;
}

/* A handler may have changed its own action since it began. On x86-64 the C library adds a flag to
 * every action that it sets. On Arm, one that was reset can look as if it had never been set. */
static bool may_have_had_handler(const struct sigaction *action)
{
#ifdef __x86_64__
    return action->sa_flags || (action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN);
#else
    (void)action;
    return true;
#endif
}

/* A handler runs with its own signal blocked, unless it has asked not to. */
static bool may_be_in_signal_handler(void)
{
    const struct thread *thread = thread_if_known();
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        if ((sigismember(&blocked, number) == 1 && may_have_had_handler(&action)) ||
            ((action.sa_flags & SA_NODEFER) && !is_a_crash(number)))
            return true;
    }
    return thread && thread->current.api;
}

bool exit_is_abrupt(void)
{
    return was_cut_short || inside_tracer() || (watcher_is_running() && may_be_in_signal_handler());
}

void exit_step(void (*job)(void *), void *argument)
{
    if (was_cut_short || tracer_gave_up)
        return;
    if (!exit_is_abrupt()) {
        guarded(job, argument);
    } else if (inside_tracer() || !watcher_do(job, argument)) {
        was_cut_short = true;
        guard_close();
        log_output_write("launchtrace: note: a signal handler seems to have called exit in the "
                         "middle of a call, so the last launches were not checked\n");
    }
}

static void wait_at_exit(void *exiting_thread)
{
    /* However often the wait is armed, all of them share one deadline. */
    static uint64_t deadline, waited_through;
    bool has_news = !deadline || journal_last_sequence() > waited_through;
    waited_through = journal_last_sequence();
    if (!has_news)
        return;
    if (!deadline) {
        deadline = journal_time() + tracer_options.exit_wait;
        watcher_leave_cuda_alone(exiting_thread ? exiting_thread : thread_self());
        heartbeat_check();
    }
    printf_record_exit_wait(EXIT_WAIT_BEGINS);
    watcher_note_exit_wait(true);
    streams_query_events(NULL);
    bool finished =
        tracer_options.exit_wait && wait_for_all_contexts(deadline, NOTICED_BY_EXIT_WAIT);
    watcher_note_exit_wait(false);
    printf_record_exit_wait(finished ? EXIT_WAIT_ENDS : EXIT_WAIT_GAVE_UP);
    /* The checks' reads could wait behind a kernel that hangs. */
    FOR_EACH_CONTEXT (context)
        if (checks_are_on() && (finished || !context_has_unfinished_work(context, NULL)))
            checks_at_end(context, (struct origin){journal_time()});
}

static void on_exit_of_program(void)
{
    /* One that was interrupted in a call never leaves it, and would seem to wait for the GPU. */
    struct thread *thread = thread_if_known();
    if (tracer_state == TRACER_TRACING)
        exit_step(wait_at_exit, thread && !thread->current.api ? thread : NULL);
    has_waited_at_exit = true;
}

void exit_wait_arm(void)
{
    atexit(on_exit_of_program);
}

void exit_wait_rearm(void)
{
    if (has_waited_at_exit)
        has_waited_at_exit = atexit(on_exit_of_program) != 0;
}
