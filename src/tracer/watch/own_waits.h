/* The tracer's own bounded waits for the GPU. */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

/* They return false if there is still work at the deadline. `noticed_by` is for a fault. */
bool wait_for_context(CUcontext handle, uint64_t deadline, uint32_t noticed_by);
bool wait_for_all_contexts(uint64_t deadline, uint32_t noticed_by);
