#include "shim/door.h"

#include "base/alloc.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>

_Atomic enum tracer_state tracer_state;
_Atomic bool tracer_gave_up;
struct options tracer_options;

static void (*on_giving_up)(const char *reason);
static _Thread_local jmp_buf *way_out;

bool inside_tracer(void)
{
    return way_out;
}

static _Noreturn void leave_job(const char *reason)
{
    tracer_lock_unless_held();
    tracer_gave_up = true;
    on_giving_up(reason);
    tracer_state = TRACER_STOPPED;
    locks_release();
    longjmp(*way_out, 1);
}

void through_door(void (*job)(void *), void *argument)
{
    /* A signal handler that calls exit may have interrupted this thread under a lock. */
    if (locks_forbid_entry())
        return;
    int program_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    jmp_buf own_way_out, *outer = way_out;
    way_out = &own_way_out;
    if (setjmp(own_way_out) == 0)
        job(argument);
    way_out = outer;
    pthread_setcancelstate(cancel_state, NULL);
    errno = program_errno;
}

static void on_failed_allocation(void)
{
    leave_job("the tracer ran out of memory");
}

static void on_stuck_setup(void)
{
    leave_job("the tracer's set-up is stuck in another thread");
}

void door_install(void (*give_up)(const char *reason), void (*in_forked_child)(void))
{
    on_giving_up = give_up;
    alloc_on_failure(on_failed_allocation);
    locks_install(on_stuck_setup);
    pthread_atfork(NULL, NULL, in_forked_child);
}
