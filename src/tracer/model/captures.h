/* Stream capture. Work that is captured does not run, and a marker or a wait would break it. */
#pragma once

#include "tracer/model/call.h"

/* These two take no lock, or their own. The first asks the driver. */
bool stream_is_capturing(CUstream stream);
bool captures_are_active(void);

/* The rest need the lock. */
bool context_is_capturing(CUcontext context);

/* Where the thread began a capture that is still going on, or 0. */
uint32_t capture_begun_by(const struct thread *thread);

void captures_stream_destroyed(CUstream stream);
void captures_context_destroyed(CUcontext context);
void captures_thread_ended(uint32_t thread);

extern const struct handlers BEGIN_CAPTURE, END_CAPTURE, BEGIN_FOREIGN_CAPTURE, END_FOREIGN_CAPTURE;
