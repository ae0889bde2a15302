/* A context has died: gathers what the rules need to name the culprit. */
#pragma once

#include "shim/call.h"

/* Takes the locks itself. Only a context's first fault is recorded. */
void fault_noticed(struct thread *thread, CUcontext handle, int error, uint32_t witness);
