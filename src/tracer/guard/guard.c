#include "tracer/guard/guard.h"

#include "base/alloc.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <unistd.h>

_Atomic enum tracer_state tracer_state;
_Atomic bool tracer_gave_up;
struct options tracer_options;

struct entry {
    jmp_buf way_out;
    unsigned outer_locks;
    struct undo *undo;
};

static const struct guard_hooks *hooks;
static _Atomic bool is_closed;
static _Thread_local struct entry *entry;
static _Thread_local pid_t forking_process;

bool inside_tracer(void)
{
    return entry;
}

void guard_remember(struct undo *undo)
{
    undo->earlier = entry->undo;
    entry->undo = undo;
}

void guard_undo(void)
{
    struct undo *undo = entry->undo;
    entry->undo = undo->earlier;
    undo->run(undo);
}

void guard_close(void)
{
    is_closed = true;
    tracer_state = TRACER_STOPPED;
    locks_retire();
}

static _Noreturn void leave_job(const char *reason)
{
    if (reason && !is_closed && !atomic_exchange(&tracer_gave_up, true))
        hooks->give_up(reason);
    guard_close();
    locks_release_all_but(entry->outer_locks);
    while (entry->undo)
        guard_undo();
    longjmp(entry->way_out, 1);
}

void guarded(void (*job)(void *), void *argument)
{
    /* A fork handler of the program's may come before the tracer's. */
    if (forking_process && forking_process != getpid())
        guard_after_fork();
    /* A signal handler may have interrupted this thread under a lock. */
    if (locks_forbid_entry())
        return;
    int program_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    struct entry own, *outer = entry;
    own.outer_locks = locks_held();
    own.undo = NULL;
    entry = &own;
    if (setjmp(own.way_out) == 0) {
        job(argument);
        if (!outer)
            hooks->after_job();
    }
    entry = outer;
    pthread_setcancelstate(cancel_state, NULL);
    errno = program_errno;
}

static void on_failed_allocation(void)
{
    leave_job("the tracer ran out of memory");
}

void guard_install(const struct guard_hooks *given)
{
    hooks = given;
    alloc_on_failure(on_failed_allocation);
    locks_install(leave_job);
}

void guard_before_fork(void)
{
    int program_errno = errno;
    forking_process = getpid();
    locks_before_fork();
    errno = program_errno;
}

void guard_after_fork(void)
{
    if (!forking_process)
        return;
    bool in_child = forking_process != getpid();
    forking_process = 0;
    locks_after_fork(in_child);
    if (in_child)
        hooks->in_forked_child();
}
