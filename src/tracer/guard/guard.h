/* The one way into the tracer. It keeps errno, holds off thread cancellation, and turns a failed
 * allocation or a stuck lock into giving up. */
#pragma once

#include "base/rare.h"
#include "options/options.h"
#include "tracer/guard/locks.h"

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

/* Runs the job inside the tracer. Jobs may nest, but only under the locks that allow CUDA calls.
 */
void guarded(void (*job)(void *), void *argument);

/* True while this thread runs a job: its CUDA calls are then the tracer's own. */
bool inside_tracer(void);

/* Something that a job has done to the program's state, and must take back even if it gives up. */
struct undo {
    void (*run)(struct undo *undo);
    struct undo *earlier;
};
void guard_remember(struct undo *undo);

/* Takes back the latest. */
void guard_undo(void);

struct guard_hooks {
    void (*give_up)(const char *reason); /* it must not allocate or take a lock */
    void (*after_job)(void);             /* for the outermost, with no lock held */
    void (*in_forked_child)(void);
};
void guard_install(const struct guard_hooks *given);

/* Does now what would be done after a long job. No lock may be held. */
void guard_do_chores(void);

/* Stops all tracing at once, and takes no lock. */
void guard_close(void);

/* For pthread_atfork. */
void guard_before_fork(void);
RARE void guard_after_fork(void);
