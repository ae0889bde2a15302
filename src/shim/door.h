/* The one way into the tracer, and the one lock on its state.
 *
 * The door keeps errno, holds off thread cancellation, and turns a failed allocation into giving
 * up. No CUDA call is made under the lock: the driver may hold its own while it waits for ours. */
#pragma once

#include "options/options.h"

#include <stdbool.h>

enum tracer_state {
    TRACER_LOADED, /* CUDA has not started */
    TRACER_TRACING,
    TRACER_FORKED, /* in a child, which cannot use its parent's CUDA */
    TRACER_STOPPED,
};

extern _Atomic enum tracer_state tracer_state;

/* Set once, before tracing starts. */
extern struct options tracer_options;

/* Runs the job inside the tracer. Doors may nest, but not while the lock is held. */
void through_door(void (*job)(void *), void *argument);

/* True while this thread runs a job: its CUDA calls are then the tracer's own. */
bool inside_tracer(void);

void tracer_lock(void);
void tracer_unlock(void);

/* Held, outside the other lock, while a thread walks the loader's list. fork waits for it, since
 * glibc would leave the loader locked in the child. */
void loader_lock(void);
void loader_unlock(void);

/* Held around slow set-up that calls CUDA, so that it happens once. */
void setup_lock(void);
void setup_unlock(void);

/* `give_up` runs with the lock held when memory has run out, and must not allocate. */
void door_install(void (*give_up)(void), void (*in_forked_child)(void));
