/* Stream capture. Work that is captured does not run, and a marker or a wait would break it. */
#pragma once

#include "tracer/model/call.h"

struct capture {
    CUstream origin;
    CUcontext context, green;
    uint32_t thread, stack;
    bool is_beginning;
    bool is_foreign; /* into a graphics API's command list, which the driver may not call a capture
                      */
};

/* Counting too many only costs time, so a capture counts from before its call goes ahead. */
void capture_begins(struct capture capture);
void capture_has_begun(uint32_t thread, bool succeeded);
void capture_ended(uint32_t thread, CUstream origin, bool is_certain);

/* It asks the driver, unless every capture has had a successful end. */
bool stream_is_capturing(CUstream stream);

bool captures_are_active(void);
bool context_is_capturing(CUcontext context);

/* Where the thread began a capture that is still going on, or 0. */
uint32_t capture_begun_by(uint32_t thread);

void captures_stream_destroyed(CUstream stream);
void captures_context_destroyed(CUcontext context);
void captures_thread_ended(uint32_t thread);
