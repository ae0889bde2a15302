/* The tracer's locks, in the order in which a thread may take them. They are for jobs inside the
 * door.
 *
 * A callback may wait for any of them while the driver holds a lock of its own. So CUDA and CUPTI
 * are called only under the first two, and a callback that waits for those gives up in the end. */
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
 * loader locked in the child. */
void loader_lock(void);
void loader_unlock(void);

/* "The lock", which guards the tracer's state. */
void tracer_lock(void);
void tracer_unlock(void);

/* The rest are the door's. */

/* Whether a signal handler that entered the tracer now would wait for its own thread. */
bool locks_forbid_entry(void);

void tracer_lock_unless_held(void);

/* Lets go of every lock that this thread holds. */
void locks_release(void);

/* `on_stuck_setup` must not return. */
void locks_install(void (*on_stuck_setup)(void));
