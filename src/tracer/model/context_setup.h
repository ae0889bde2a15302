/* A context is set up on its first use, which calls CUDA. */
#pragma once

#include "tracer/model/contexts.h"

/* Null for a null handle, or a context that cannot be used. */
struct context *context_for(CUcontext handle);

/* The context must be current. */
void context_read_limits(struct context *context);
