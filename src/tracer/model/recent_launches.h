/* What a thread's latest launch from a stack turned out to be. Most launches repeat one, and a
 * comparison is cheaper than finding their kernel, site and line of the log by hash. */
#pragma once

#include "tracer/model/kernels.h"

enum {
    RECENT_LAUNCHES = 64
};

struct recent_launch {
    uint64_t generation; /* of the kernels' handles */
    struct kernel_handle where;
    struct site asked; /* as the call gave it, without what only the kernel can tell */
    struct dim grid;
    uint64_t shared_bytes;

    /* These are the caller's to fill in, and are zero unless the launch is a repeat. */
    const struct known_kernel *kernel;
    uint32_t site;
    bool was_offered; /* to the log */
};

/* A thread's own. A zeroed one is empty. */
struct recent_launches {
    struct recent_launch by_stack[RECENT_LAUNCHES];
};

/* The result lasts until the next call. */
struct recent_launch *recent_launch_like(struct recent_launches *launches,
                                         const struct details *launch, struct kernel_handle where,
                                         const struct site *asked);
