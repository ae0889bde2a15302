#include "tracer/guard/locks.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

/* Waits are counted in slices, so that neither a step of the clock nor a stop of the process uses
 * them up. */
enum {
    SLICE_NS = 50000000,
    SLICES_FOR_SETUP = 400,
    SLICES_FOR_STATE = 1200,
    SLICES_IF_POSSIBLE = 20,
    FORK_STEP_US = 100,
    FORK_STEPS = 2000,
    MOST_SPINS = 1000,
    CACHE_LINE = 64
};

enum {
    SETUP = 1,
    SUBSCRIPTION = 2,
    FAULT = 4,
    LOADER = 8,
    STATE = 16
};

static pthread_mutex_t setup_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t subscription_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t fault_mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int loader_users, forks;
static _Atomic bool fork_is_overdue, retired;
static void (*leave)(const char *reason);

static struct {
    _Alignas(CACHE_LINE) pthread_mutex_t mutex;
    _Atomic bool is_taken; /* a hint, which spinning threads can read without writing */
} state = {PTHREAD_MUTEX_INITIALIZER};

static _Thread_local unsigned held;
static _Thread_local bool is_forking;

static bool lock_within(pthread_mutex_t *mutex, int slices)
{
    for (int slice = 0; slice < slices && (slice == 0 || !retired); slice++) {
        struct timespec end;
        clock_gettime(CLOCK_REALTIME, &end);
        end.tv_sec += (end.tv_nsec + SLICE_NS) / 1000000000;
        end.tv_nsec = (end.tv_nsec + SLICE_NS) % 1000000000;
        if (pthread_mutex_timedlock(mutex, &end) == 0)
            return true;
    }
    return false;
}

static void lock_for_setup(pthread_mutex_t *mutex)
{
    if (!lock_within(mutex, SLICES_FOR_SETUP))
        leave("the tracer's set-up is stuck in another thread");
}

static void lock_for_state(pthread_mutex_t *mutex)
{
    if (!lock_within(mutex, SLICES_FOR_STATE))
        leave("the tracer is stuck in another thread");
}

void setup_lock(void)
{
    lock_for_setup(&setup_mutex);
    held |= SETUP;
}

void setup_unlock(void)
{
    held &= ~SETUP;
    pthread_mutex_unlock(&setup_mutex);
}

void subscription_lock(void)
{
    pthread_mutex_lock(&subscription_mutex);
    held |= SUBSCRIPTION;
}

void subscription_lock_in_callback(void)
{
    lock_for_setup(&subscription_mutex);
    held |= SUBSCRIPTION;
}

void subscription_unlock(void)
{
    held &= ~SUBSCRIPTION;
    pthread_mutex_unlock(&subscription_mutex);
}

void fault_lock(void)
{
    lock_for_state(&fault_mutex);
    held |= FAULT;
}

void fault_unlock(void)
{
    held &= ~FAULT;
    pthread_mutex_unlock(&fault_mutex);
}

void loader_lock(void)
{
    loader_users++;
    for (int step = 0; forks && !is_forking && !fork_is_overdue; step++) {
        loader_users--;
        usleep(FORK_STEP_US);
        if (step == FORK_STEPS)
            fork_is_overdue = true;
        loader_users++;
    }
    held |= LOADER;
}

void loader_unlock(void)
{
    held &= ~LOADER;
    loader_users--;
}

static void pause_briefly(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* A launch holds the lock for much less time than it takes to sleep and be woken. */
static bool spin_for_state(void)
{
    for (int spins = 0; spins < MOST_SPINS; spins++) {
        if (!atomic_load_explicit(&state.is_taken, memory_order_relaxed) &&
            pthread_mutex_trylock(&state.mutex) == 0)
            return true;
        pause_briefly();
    }
    return false;
}

void tracer_lock(void)
{
    if (!spin_for_state())
        lock_for_state(&state.mutex);
    atomic_store_explicit(&state.is_taken, true, memory_order_relaxed);
    held |= STATE;
    if (retired)
        leave(NULL);
}

void tracer_unlock(void)
{
    held &= ~STATE;
    atomic_store_explicit(&state.is_taken, false, memory_order_relaxed);
    pthread_mutex_unlock(&state.mutex);
}

unsigned locks_held(void)
{
    return held;
}

void locks_release_all_but(unsigned kept)
{
    unsigned taken = held & ~kept;
    if (taken & STATE)
        tracer_unlock();
    if (taken & LOADER)
        loader_unlock();
    if (taken & FAULT)
        fault_unlock();
    if (taken & SUBSCRIPTION)
        subscription_unlock();
    if (taken & SETUP)
        setup_unlock();
}

bool locks_forbid_entry(void)
{
    return held & (STATE | LOADER | FAULT);
}

bool tracer_lock_if_possible(void)
{
    if (!(held & STATE) && lock_within(&state.mutex, SLICES_IF_POSSIBLE))
        held |= STATE;
    return held & STATE;
}

void locks_retire(void)
{
    retired = true;
}

void locks_install(void (*leave_job)(const char *reason))
{
    leave = leave_job;
}

void locks_before_fork(void)
{
    is_forking = true;
    forks++;
    for (int step = 0; step < FORK_STEPS && loader_users > !!(held & LOADER); step++)
        usleep(FORK_STEP_US);
}

void locks_after_fork(bool in_child)
{
    forks -= is_forking;
    is_forking = false;
    fork_is_overdue = false;
    if (!in_child)
        return;
    state.mutex = setup_mutex = subscription_mutex = fault_mutex =
        (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    state.is_taken = false;
    forks = 0;
    loader_users = !!(held & LOADER);
}
