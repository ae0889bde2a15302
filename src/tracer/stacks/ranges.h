/* The NVTX ranges that a thread's work is submitted in. */
#pragma once

#include "base/id_table.h"
#include "tracer/stacks/autograd.h"

/* A thread's own. A zeroed one is ready. */
struct range_cache {
    const struct thread_ranges *waiting;
    uint64_t own_version, waiting_version;
    struct digest names;
    uint32_t handle;
};

/* Records them if they have changed, and returns their handle. On autograd's threads, the stack
 * must have been captured first. */
uint32_t ranges_note(struct range_cache *cache, const struct python_thread *thread, uint32_t id);
