/* The tracer's own CUDA calls in a context that need not be the current one. */
#pragma once

#include "shim/door.h"

#include <cuda.h>

struct visit {
    struct undo undo;
    CUcontext context;
    CUstreamCaptureMode mode;
};

/* Makes the context current, keeps other threads from destroying it, and lets this thread make
 * calls that another thread's graph capture would forbid. Returns false if the context cannot be
 * used. All of these take the lock themselves. */
bool visit_begin(struct visit *visit, CUcontext context);

/* For the context of the program's own call, which is alive whatever other threads are doing. */
bool visit_begin_for_call(struct visit *visit, CUcontext context);
void visit_end(struct visit *visit);

/* The program's contexts, whether or not they have had work. */
void visits_allow(CUcontext context);
void visits_forget(CUcontext context);

/* Null past the last. */
CUcontext visits_context_at(size_t index);

/* Around a call that may destroy the context. The first waits until no visit is under way. */
void visits_suspend(CUcontext context);
void visits_resume(CUcontext context);

/* The error of a context that has died, or 0. It does not wait. */
int context_error(CUcontext context);
