/* The evidence for why a fault happened: the GPU's record, and the suspects' pointers. */
#pragma once

#include "tracer/model/arguments.h"
#include "tracer/model/contexts.h"

/* `arguments` are the suspects', and `sequence` is the newest suspect's. The context may be null.
 * It calls CUDA. */
void record_causes(const struct context *context, int error, const struct argument_list *arguments,
                   uint64_t sequence);
