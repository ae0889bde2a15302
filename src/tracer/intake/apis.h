/* Which CUDA calls the tracer follows, and how. */
#pragma once

#include "tracer/model/call.h"

enum api_sort {
    SORT_FOLLOWED, /* it has a row */
    SORT_HARMLESS, /* it queues, orders and captures no work, but through calls that have one */
    SORT_OPAQUE,   /* it may do any of that, and stands as unknown work */
    SORT_UNKNOWN,  /* newer than this build, and treated as opaque */
};

/* Takes CUPTI's name for a call, such as "cudaLaunchKernel_ptsz_v7000". */
enum api_sort api_describe(const char *cupti_name, bool is_runtime, struct traced_api *api);
