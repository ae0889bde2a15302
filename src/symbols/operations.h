/* The few library frames that say which operation a stack is in. */
#pragma once

#include "symbols/frames.h"

/* Sets `explains`, in frames that the user's innermost one has called. */
void mark_operation(const struct view *view, struct frames *frames);
