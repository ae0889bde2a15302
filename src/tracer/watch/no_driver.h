/* At exit, for a process that never got as far as using a context: finds out why. */
#pragma once

#include "protocol/link.h"
#include "trace/events.h"

struct driver_verdict {
    struct no_driver_event problem; /* its `problem` is 0 for none */
    bool ran_untraced;
    bool failed_to_start; /* which is why CUPTI failed too */
};

enum cuda_progress {
    CUDA_NEVER_CALLED_US,
    CUDA_FAILED_TO_START,
    CUDA_MAY_HAVE_STARTED, /* CUPTI failed, and the kernel module may be missing */
    CUDA_STARTED
};

bool has_device_files(void);

/* It never initialises CUDA. */
struct driver_verdict examine_driver(const struct exit_facts *facts, enum cuda_progress progress);
