/* A context has died: gathers what the rules need to name the culprit. */
#pragma once

#include "base/rare.h"
#include "tracer/model/threads.h"

/* A call has returned the error. Only a context's first fault is recorded. */
RARE void fault_noticed(struct thread *thread, CUcontext handle, int error,
                        enum noticed_by noticed_by);

/* Whether the context is dead. If another thread is still recording that, it waits. */
bool fault_was_recorded(const struct context *context);

/* The program has not met the error yet, and the finding waits until it does. These keep the
 * evidence in case the process dies first. The second calls no CUDA function. */
void fault_foreseen(struct context *context, int error);
void fault_announced_by_assert(const char *message);

/* After work is submitted: gathers that evidence again, if the call was under way at the time. */
void fault_complete_evidence(void);
