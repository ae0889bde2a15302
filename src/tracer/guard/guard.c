#include "tracer/guard/guard.h"

#include "base/alloc.h"
#include "base/threads.h"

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
static _Thread_local struct passage {
    struct entry *entry; /* null outside the tracer */
    pid_t forking_process;
} own;

bool inside_tracer(void)
{
    return own.entry;
}

void guard_remember(struct undo *undo)
{
    undo->earlier = own.entry->undo;
    own.entry->undo = undo;
}

void guard_undo(void)
{
    struct undo *undo = own.entry->undo;
    own.entry->undo = undo->earlier;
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
    locks_release_all_but(own.entry->outer_locks);
    while (own.entry->undo)
        guard_undo();
    longjmp(own.entry->way_out, 1);
}

void guarded(void (*job)(void *), void *argument)
{
    struct passage *passage = looked_up_once(&own);
    /* A fork handler of the program's may come before the tracer's. */
    if (passage->forking_process && passage->forking_process != getpid())
        guard_after_fork();
    /* A signal handler may have interrupted this thread under a lock. */
    struct entry entry, *outer = passage->entry;
    if (!locks_allow_entry(&entry.outer_locks))
        return;
    int program_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    entry.undo = NULL;
    passage->entry = &entry;
    if (setjmp(entry.way_out) == 0) {
        job(argument);
        if (!outer)
            hooks->after_job();
    }
    passage->entry = outer;
    pthread_setcancelstate(cancel_state, NULL);
    errno = program_errno;
}

void guard_do_chores(void)
{
    hooks->after_job();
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
    own.forking_process = getpid();
    locks_before_fork();
    errno = program_errno;
}

void guard_after_fork(void)
{
    if (!own.forking_process)
        return;
    bool in_child = own.forking_process != getpid();
    own.forking_process = 0;
    locks_after_fork(in_child);
    if (in_child)
        hooks->in_forked_child();
}
