/* The tracer's own CUDA calls in a context that need not be the current one. */
#pragma once

#include "tracer/guard/guard.h"

#include <cuda.h>

struct context_use {
    struct undo undo;
    CUcontext context;
    CUstreamCaptureMode mode;
};

/* Makes the context current, keeps other threads from destroying it, and lets this thread make
 * calls that another thread's graph capture would forbid. Returns false if the context cannot be
 * used. */
bool context_enter(struct context_use *use, CUcontext context);

/* For the context of the program's own call, which is alive whatever other threads are doing. */
bool context_enter_for_call(struct context_use *use, CUcontext context);

/* Only lets the thread make those calls. */
void context_enter_current(struct context_use *use);

void context_leave(struct context_use *use);

/* The program's contexts, whether or not they have had work. */
void context_uses_allow(CUcontext context);
void context_uses_forget(CUcontext context);

/* Null past the last. */
CUcontext context_uses_context_at(size_t index);

/* Around a call that may destroy the context. The first waits until the tracer has left it. */
void context_uses_suspend(CUcontext context);
void context_uses_resume(CUcontext context);

/* The error of a context that has died, or 0. It does not wait. */
int context_error(CUcontext context);
