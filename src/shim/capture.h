/* Stream capture. Work that is captured does not run, and a marker or a wait would break it. */
#pragma once

#include "shim/call.h"

/* In any thread. These need no lock. */
bool captures_are_active(void);
bool stream_is_capturing(CUstream stream);

extern const struct handlers BEGIN_CAPTURE, END_CAPTURE;
