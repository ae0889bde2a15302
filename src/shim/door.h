/* The one way into the tracer. It keeps errno, holds off thread cancellation, and turns a failed
 * allocation or a stuck set-up into giving up. */
#pragma once

#include "options/options.h"
#include "shim/locks.h"

#include <stdbool.h>

enum tracer_state {
    TRACER_LOADED, /* CUDA has not started */
    TRACER_TRACING,
    TRACER_FORKED, /* in a child, which cannot use its parent's CUDA */
    TRACER_STOPPED,
};

extern _Atomic enum tracer_state tracer_state;
extern _Atomic bool tracer_gave_up; /* and its state is not to be touched again */

/* Set once, before tracing starts. */
extern struct options tracer_options;

/* Runs the job inside the tracer. Doors may nest, but only under the locks that allow CUDA calls.
 */
void through_door(void (*job)(void *), void *argument);

/* True while this thread runs a job: its CUDA calls are then the tracer's own. */
bool inside_tracer(void);

/* `give_up` runs with the lock held, and must not allocate. */
void door_install(void (*give_up)(const char *reason), void (*in_forked_child)(void));
