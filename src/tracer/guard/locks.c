#include "tracer/guard/locks.h"

#include "base/clock.h"
#include "base/rare.h"
#include "base/threads.h"

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

/* Waits are counted in slices, so that neither a step of the clock nor a stop of the process uses
 * them up. */
enum {
    SLICE_NS = 50000000,
    SLICES_FOR_SETUP = 400,
    SLICES_FOR_STATE = 1200,
    FORK_STEP_US = 100,
    FORK_STEPS = 2000,
    MOST_SPINS = 200,
    POLL_US = 50
};

struct lock setup_lock = LOCK(RANK_SETUP), subscription_lock = LOCK(RANK_SUBSCRIPTION),
            fault_lock = LOCK(RANK_FAULT);

static _Atomic int fork_holds, forks;
static _Atomic bool fork_is_overdue, retired;
static void (*leave)(const char *reason);

static _Thread_local struct held {
    struct lock *locks[RANK_FILE];
    unsigned count;
    bool walks_loader, is_forking;
} own;

static void pause_briefly(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* Every launch takes these, and few find one taken. So a waiter polls, and a release is a plain
 * store that need not look for anyone to wake. */
static bool is_polled(const struct lock *lock)
{
    return lock->rank == RANK_STREAM || lock->rank == RANK_LANE;
}

static bool try_to_take(struct lock *lock)
{
    return is_polled(lock) ? !atomic_exchange_explicit(&lock->is_taken, true, memory_order_acquire)
                           : pthread_mutex_trylock(&lock->mutex) == 0;
}

static bool poll_one_slice(struct lock *lock)
{
    uint64_t end = clock_now(CLOCK_MONOTONIC) + SLICE_NS;
    while (!try_to_take(lock)) {
        if (clock_now(CLOCK_MONOTONIC) >= end)
            return false;
        usleep(POLL_US);
    }
    return true;
}

static bool wait_one_slice(struct lock *lock)
{
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    long nanoseconds = end.tv_nsec + SLICE_NS;
    end = (struct timespec){end.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    if (pthread_mutex_timedlock(&lock->mutex, &end) != 0)
        return try_to_take(lock); /* a signal handler may be holding up the one that polls */
    if (!is_polled(lock))
        return true;
    /* One waiter polls at a time, or a crowd of them would keep the holder off the cores. */
    bool is_taken = poll_one_slice(lock);
    pthread_mutex_unlock(&lock->mutex);
    return is_taken;
}

/* A launch holds its locks for much less time than it takes to sleep and be woken. */
RARE static void wait_patiently(struct lock *lock)
{
    for (int spins = 0; spins < MOST_SPINS; spins++) {
        pause_briefly();
        if (try_to_take(lock))
            return;
    }
    bool is_setup = lock->rank < RANK_FAULT;
    int slices = is_setup ? SLICES_FOR_SETUP : SLICES_FOR_STATE;
    for (int slice = 0; slice < slices && (slice == 0 || !retired); slice++)
        if (wait_one_slice(lock))
            return;
    leave(is_setup ? "the tracer's set-up is stuck in another thread"
                   : "the tracer is stuck in another thread");
}

static enum lock_rank highest_rank(const struct held *held)
{
    return held->count ? held->locks[held->count - 1]->rank : 0;
}

static struct held *check_order(const struct lock *lock)
{
    struct held *held = looked_up_once(&own);
    if (lock->rank <= highest_rank(held))
        leave("the tracer took its locks out of order");
    return held;
}

static void note_taken(struct held *held, struct lock *lock)
{
    held->locks[held->count++] = lock;
    if (lock->rank >= RANK_FAULT && retired)
        leave(NULL);
}

UNCHECKED void lock_take(struct lock *lock)
{
    struct held *held = check_order(lock);
    if (!try_to_take(lock))
        wait_patiently(lock);
    note_taken(held, lock);
}

UNCHECKED void lock_take_without_limit(struct lock *lock)
{
    struct held *held = check_order(lock);
    pthread_mutex_lock(&lock->mutex);
    note_taken(held, lock);
}

UNCHECKED bool lock_take_if_free(struct lock *lock)
{
    struct held *held = check_order(lock);
    bool is_taken = try_to_take(lock);
    if (is_taken)
        note_taken(held, lock);
    return is_taken;
}

UNCHECKED void lock_release(struct lock *lock)
{
    own.count--;
    if (is_polled(lock))
        atomic_store_explicit(&lock->is_taken, false, memory_order_release);
    else
        pthread_mutex_unlock(&lock->mutex);
}

void forks_hold(void)
{
    fork_holds++;
    for (int step = 0; forks && !own.is_forking && !fork_is_overdue; step++) {
        fork_holds--;
        usleep(FORK_STEP_US);
        if (step == FORK_STEPS)
            fork_is_overdue = true;
        fork_holds++;
    }
}

void forks_release(void)
{
    fork_holds--;
}

void loader_walk_begins(void)
{
    if (is_background_thread())
        fork_holds++; /* any fork is already waiting for this thread */
    else
        forks_hold();
    own.walks_loader = true;
}

void loader_walk_ends(void)
{
    own.walks_loader = false;
    forks_release();
}

UNCHECKED void locks_release_all_but(unsigned kept)
{
    if (own.walks_loader)
        loader_walk_ends();
    while (own.count > kept)
        lock_release(own.locks[own.count - 1]);
}

bool locks_allow_entry(unsigned *count)
{
    const struct held *held = looked_up_once(&own);
    *count = held->count;
    return !held->walks_loader && highest_rank(held) < RANK_FAULT;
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
    own.is_forking = true;
    forks++;
    for (int step = 0; step < FORK_STEPS && fork_holds > own.walks_loader; step++)
        usleep(FORK_STEP_US);
}

void locks_after_fork(bool in_child)
{
    forks -= own.is_forking;
    own.is_forking = false;
    fork_is_overdue = false;
    if (!in_child)
        return;
    setup_lock.mutex = subscription_lock.mutex = fault_lock.mutex =
        (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    forks = 0;
    fork_holds = own.walks_loader;
}
