/* What the tracer does as the process exits. */
#pragma once

#include <stdbool.h>

/* Exit handlers run last to first, so a call after CUDA has registered more of its own puts the
 * wait for the GPU before them. */
void exit_wait_arm(void);

/* After work is submitted: a later exit handler may launch kernels too. */
void exit_wait_rearm(void);

/* Runs a job from an exit handler, which a signal handler may have started while this thread held
 * any lock. If that keeps the job from being done, tracing stops. The job's argument must then
 * outlast the call. */
void exit_step(void (*job)(void *), void *argument);

/* Whether a signal handler may have called exit while CUDA was being traced. */
bool exit_is_abrupt(void);
