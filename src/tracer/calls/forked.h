/* A child that was forked after CUDA had started. It cannot use CUDA, and has nothing to do with
 * its parent's trace. */
#pragma once

#include "base/rare.h"
#include "tracer/model/call.h"

/* From inside cuInit. */
void fork_remember_initialisation(void);

bool is_forked_child(void);

/* For each entry to a call, and each return, in the child. */
RARE void fork_observe_call(const struct traced_api *api, bool has_returned, int error);
