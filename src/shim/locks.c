#include "shim/locks.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

enum {
    SETUP_PATIENCE_S = 20,
    MOST_SPINS = 1000,
    CACHE_LINE = 64
};

static pthread_mutex_t setup_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t subscription_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t fault_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t fork_guard = PTHREAD_RWLOCK_INITIALIZER;
static void (*stuck_setup)(void);

static struct {
    _Alignas(CACHE_LINE) pthread_mutex_t mutex;
    _Atomic bool is_taken; /* a hint, which spinning threads can read without writing */
} state = {PTHREAD_MUTEX_INITIALIZER};

static _Thread_local struct {
    bool setup, subscription, fault, loader, state;
} held;

static void lock_or_give_up(pthread_mutex_t *mutex)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += SETUP_PATIENCE_S;
    if (pthread_mutex_timedlock(mutex, &deadline) == ETIMEDOUT)
        stuck_setup();
}

void setup_lock(void)
{
    lock_or_give_up(&setup_mutex);
    held.setup = true;
}

void setup_unlock(void)
{
    held.setup = false;
    pthread_mutex_unlock(&setup_mutex);
}

void subscription_lock(void)
{
    pthread_mutex_lock(&subscription_mutex);
    held.subscription = true;
}

void subscription_lock_in_callback(void)
{
    lock_or_give_up(&subscription_mutex);
    held.subscription = true;
}

void subscription_unlock(void)
{
    held.subscription = false;
    pthread_mutex_unlock(&subscription_mutex);
}

void fault_lock(void)
{
    pthread_mutex_lock(&fault_mutex);
    held.fault = true;
}

void fault_unlock(void)
{
    held.fault = false;
    pthread_mutex_unlock(&fault_mutex);
}

void loader_lock(void)
{
    pthread_rwlock_rdlock(&fork_guard);
    held.loader = true;
}

void loader_unlock(void)
{
    held.loader = false;
    pthread_rwlock_unlock(&fork_guard);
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
        pthread_mutex_lock(&state.mutex);
    atomic_store_explicit(&state.is_taken, true, memory_order_relaxed);
    held.state = true;
}

void tracer_unlock(void)
{
    held.state = false;
    atomic_store_explicit(&state.is_taken, false, memory_order_relaxed);
    pthread_mutex_unlock(&state.mutex);
}

bool locks_forbid_entry(void)
{
    return held.state || held.loader || held.fault;
}

void tracer_lock_unless_held(void)
{
    if (!held.state)
        tracer_lock();
}

void locks_release(void)
{
    if (held.state)
        tracer_unlock();
    if (held.loader)
        loader_unlock();
    if (held.fault)
        fault_unlock();
    if (held.subscription)
        subscription_unlock();
    if (held.setup)
        setup_unlock();
}

static void before_fork(void)
{
    if (!held.loader)
        pthread_rwlock_wrlock(&fork_guard);
}

static void after_fork_in_parent(void)
{
    if (!held.loader)
        pthread_rwlock_unlock(&fork_guard);
}

static void after_fork_in_child(void)
{
    state.mutex = setup_mutex = subscription_mutex = fault_mutex =
        (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    state.is_taken = false;
    fork_guard = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
}

void locks_install(void (*on_stuck_setup)(void))
{
    stuck_setup = on_stuck_setup;
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
