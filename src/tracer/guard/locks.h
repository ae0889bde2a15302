/* The tracer's locks. They are for jobs inside the guard.
 *
 * A callback may wait for any of them while the driver holds a lock of its own. So CUDA and CUPTI
 * are called only under the first three ranks, and a callback that waits too long gives up. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* clang's -Wthread-safety checks these. */
#ifdef __clang__
#define LOCK_FACT(fact) __attribute__((fact))
#else
#define LOCK_FACT(fact)
#endif
#define GUARDED_BY(lock) LOCK_FACT(guarded_by(lock))
#define NEEDS(lock) LOCK_FACT(requires_capability(lock))
#define UNCHECKED LOCK_FACT(no_thread_safety_analysis)

/* A thread takes locks in this order, and holds at most one of each rank. */
enum lock_rank {
    RANK_SETUP = 1,
    RANK_SUBSCRIPTION,
    RANK_FAULT,
    RANK_ANALYST,
    RANK_EVIDENCE,
    RANK_OWNER, /* of one file's tables */
    RANK_STREAM,
    RANK_DETAIL, /* marker memory, and the tallies of failures */
    RANK_DEFINITIONS,
    RANK_LANE,
    RANK_FILE,
};

struct LOCK_FACT(capability("mutex")) lock {
    pthread_mutex_t mutex;
    enum lock_rank rank;
    _Atomic bool is_taken; /* for a stream or a lane, whose mutex only lines up the waiters */
};
#define LOCK(rank)                                                                                 \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER, rank                                                            \
    }

void lock_take(struct lock *lock) LOCK_FACT(acquire_capability(lock));
void lock_release(struct lock *lock) LOCK_FACT(release_capability(lock));

/* For the program's own CUPTI calls, which must be served even if the tracer has given up. Not
 * for a stream or a lane. */
void lock_take_without_limit(struct lock *lock) LOCK_FACT(acquire_capability(lock));

bool lock_take_if_free(struct lock *lock) LOCK_FACT(try_acquire_capability(true, lock));

/* Held around slow set-up that calls CUDA, so that it happens once. */
extern struct lock setup_lock;

/* Held around changes to the subscription. */
extern struct lock subscription_lock;

/* Held while a fault is recorded, so that no other thread ends the process before the finding. */
extern struct lock fault_lock;

/* fork waits between these two, which different threads may call. Neither side waits for long: the
 * program's fork handlers may hold locks that the other side needs. */
void forks_hold(void);
void forks_release(void);

/* Around a walk of the loader's list. It holds forks, since glibc would leave the loader locked in
 * the child. */
void loader_walk_begins(void);
void loader_walk_ends(void);

/* The rest are the guard's. */

/* False if a job that began now could wait for its own thread. It gives the number of locks that
 * the thread holds, for letting go of those that it takes afterwards. */
bool locks_allow_entry(unsigned *count);
void locks_release_all_but(unsigned kept);

/* From now on, a thread that wants the tracer's state leaves its job. */
void locks_retire(void);

/* `leave_job` must not return. Its reason is null once the locks are retired. */
void locks_install(void (*leave_job)(const char *reason));

void locks_before_fork(void);
void locks_after_fork(bool in_child);
