/* Takes CUPTI's callbacks inside the guard to their handlers. */
#pragma once

#include "tracer/intake/subscription.h"

extern const struct subscriber TRACER_CALLBACKS;

/* Whether cuInit has succeeded. */
bool callbacks_saw_cuda_start(void);

/* Before the first callback. */
void callbacks_start(void);
