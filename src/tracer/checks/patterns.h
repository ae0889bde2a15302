/* The bytes around a buffer, which show a write that no guard could stop. */
#pragma once

#include "tracer/checks/buffers.h"

enum {
    LEADING_BYTES = 512
};

/* For a claimed buffer. Queues the fill on the stream. */
void patterns_fill(struct buffer *buffer, CUstream stream);

/* For a claimed buffer whose fill is done and whose work has finished. It records an overrun. */
void patterns_verify_freed(struct buffer *buffer);

/* Likewise for the live buffers of a context. */
void patterns_verify_live(const struct context *context, struct origin origin);
