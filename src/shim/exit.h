/* The tracer's own bounded waits, above all the one at exit. These take the lock themselves. */
#pragma once

struct context;

/* Call it once CUDA has registered its own exit handlers, so that the wait comes before them. */
void exit_wait_arm(void);

/* After work is submitted: a later exit handler may launch kernels too. */
void exit_wait_rearm(void);

/* For launchtrace_wait. */
void wait_on_request(void);

/* Does not wait. */
void context_check_for_fault(struct context *context);
