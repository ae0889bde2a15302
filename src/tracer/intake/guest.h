/* CUPTI's callback functions, as the program's own profiler gets them. It shares the tracer's
 * subscription, and is given the real handle, which CUPTI's other functions take too. */
#pragma once

#include "tracer/guard/locks.h"

/* See struct tracer_hooks. */
void *guest_function(const char *path, const char *name, bool is_linked) NEEDS(subscription_lock);
