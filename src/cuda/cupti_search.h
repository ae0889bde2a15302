/* Where CUPTI may be. The tracer and `launchtrace doctor` use the same search. */
#pragma once

#include "base/array.h"

struct cupti_candidates {
    ARRAY(char *) paths; /* for dlopen, best first */
};

/* `chosen` is the cupti option, or null. `driver_version` is 0 if unknown. */
struct cupti_candidates cupti_candidates(const char *chosen, unsigned driver_version);
void cupti_candidates_free(struct cupti_candidates *candidates);

/* Takes a handle from dlopen. 0 if unknown. */
unsigned cupti_version(void *library);

/* The major version of CUDA that such a CUPTI came with, or 0. */
unsigned cupti_major(unsigned version);

#define CUPTI_HELP                                                                                 \
    "install the CUDA toolkit's CUPTI or `pip install nvidia-cuda-cupti` (for CUDA 12, "           \
    "nvidia-cuda-cupti-cu12), and if it is not found, set LAUNCHTRACE_CUPTI to its libcupti.so"
#define CHOSEN_CUPTI_HELP "point the cupti option at a libcupti.so, or drop it to have one found"
