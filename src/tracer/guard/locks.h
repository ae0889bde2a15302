/* The tracer's locks, in the order in which a thread may take them. They are for jobs inside the
 * guard.
 *
 * A callback may wait for any of them while the driver holds a lock of its own. So CUDA and CUPTI
 * are called only under the first three, and a callback that waits too long gives up. */
#pragma once

#include <stdbool.h>

/* Held around slow set-up that calls CUDA, so that it happens once. */
void setup_lock(void);
void setup_unlock(void);

/* Held around changes to the subscription. The program's own CUPTI calls must be served even if
 * the tracer has given up, so they wait without a limit. */
void subscription_lock(void);
void subscription_lock_in_callback(void);
void subscription_unlock(void);

/* Held while a fault is reported, so that no other thread ends the process before the finding. */
void fault_lock(void);
void fault_unlock(void);

/* Held while a thread walks the loader's list. fork waits for it, since glibc would leave the
 * loader locked in the child. Neither side waits for long: the program's fork handlers may hold
 * locks that the other side needs. */
void loader_lock(void);
void loader_unlock(void);

/* "The lock", which guards the tracer's state. */
void tracer_lock(void);
void tracer_unlock(void);

/* The rest are the guard's. */

/* The locks that this thread holds, and letting go of those that it did not hold then. */
unsigned locks_held(void);
void locks_release_all_but(unsigned kept);

/* Whether a job that began now would wait for its own thread. */
bool locks_forbid_entry(void);

/* Returns false after a short wait. */
bool tracer_lock_if_possible(void);

/* From now on, a thread that wants the tracer's state leaves its job. */
void locks_retire(void);

/* `leave_job` must not return. Its reason is null once the locks are retired. */
void locks_install(void (*leave_job)(const char *reason));

void locks_before_fork(void);
void locks_after_fork(bool in_child);
