/* Which CUDA calls the tracer follows, and how. */
#pragma once

#include "shim/call.h"

/* Takes CUPTI's name for a call, such as "cudaLaunchKernel_ptsz_v7000". Returns false for a call
 * that is not followed. */
bool api_describe(const char *cupti_name, bool is_runtime, struct traced_api *api);
