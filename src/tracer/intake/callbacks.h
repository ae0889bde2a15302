/* Takes CUPTI's callbacks inside the guard to their handlers. */
#pragma once

#include "tracer/intake/subscription.h"

extern const struct subscriber TRACER_CALLBACKS;

/* Whether cuInit has succeeded. */
bool callbacks_saw_cuda_start(void);

void callbacks_follow_error_reads(bool follow);

/* Records a failure if callbacks have stopped. Not for use inside one. */
void callbacks_check_they_come(void);
