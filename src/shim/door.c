#include "shim/door.h"

#include "base/alloc.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>

_Atomic enum tracer_state tracer_state;
struct options tracer_options;

static pthread_mutex_t state_mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t setup_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t fork_guard = PTHREAD_RWLOCK_INITIALIZER;
static void (*on_giving_up)(void), (*on_fork)(void);

static _Thread_local struct {
    jmp_buf *way_out;
    bool holds_state, holds_loader, holds_setup;
} self;

bool inside_tracer(void)
{
    return self.way_out;
}

void tracer_lock(void)
{
    pthread_mutex_lock(&state_mutex);
    self.holds_state = true;
}

void tracer_unlock(void)
{
    self.holds_state = false;
    pthread_mutex_unlock(&state_mutex);
}

void loader_lock(void)
{
    pthread_rwlock_rdlock(&fork_guard);
    self.holds_loader = true;
}

void loader_unlock(void)
{
    self.holds_loader = false;
    pthread_rwlock_unlock(&fork_guard);
}

void setup_lock(void)
{
    pthread_mutex_lock(&setup_mutex);
    self.holds_setup = true;
}

void setup_unlock(void)
{
    self.holds_setup = false;
    pthread_mutex_unlock(&setup_mutex);
}

static void leave_job(void)
{
    if (!self.holds_state)
        tracer_lock();
    on_giving_up();
    tracer_state = TRACER_STOPPED;
    tracer_unlock();
    if (self.holds_loader)
        loader_unlock();
    if (self.holds_setup)
        setup_unlock();
    longjmp(*self.way_out, 1);
}

void through_door(void (*job)(void *), void *argument)
{
    /* A signal handler that calls exit may have interrupted this thread under a lock. */
    if (self.holds_state || self.holds_loader)
        return;
    int program_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    jmp_buf way_out, *outer = self.way_out;
    self.way_out = &way_out;
    if (setjmp(way_out) == 0)
        job(argument);
    self.way_out = outer;
    pthread_setcancelstate(cancel_state, NULL);
    errno = program_errno;
}

static void before_fork(void)
{
    if (!self.holds_loader)
        pthread_rwlock_wrlock(&fork_guard);
}

static void after_fork_in_parent(void)
{
    if (!self.holds_loader)
        pthread_rwlock_unlock(&fork_guard);
}

static void after_fork_in_child(void)
{
    state_mutex = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    setup_mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    fork_guard = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    on_fork();
}

void door_install(void (*give_up)(void), void (*in_forked_child)(void))
{
    on_giving_up = give_up;
    on_fork = in_forked_child;
    alloc_on_failure(leave_job);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
