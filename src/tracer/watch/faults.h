/* A context has died: gathers what the rules need to name the culprit. These take the locks
 * themselves. */
#pragma once

#include "tracer/model/call.h"

struct context;

/* A call has returned the error. Only a context's first fault is recorded. */
void fault_noticed(struct thread *thread, CUcontext handle, int error, uint32_t noticed_by);

/* The program has not met the error yet, and the finding waits until it does. These keep the
 * evidence in case the process dies first. The second calls no CUDA function. */
void fault_foreseen(struct context *context, int error);
void fault_announced_by_assert(void);
