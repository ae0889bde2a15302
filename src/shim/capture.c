#include "shim/capture.h"

#include "shim/door.h"
#include "shim/driver.h"
#include "shim/streams.h"
#include "shim/thread.h"

/* Counting too many only costs time, so a capture counts from before it begins. */
static _Atomic long active;

bool captures_are_active(void)
{
    return active > 0;
}

bool stream_is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (captures_are_active())
        driver.cuStreamIsCapturing(stream, &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static void before_beginning(struct thread *thread, const struct cuda_call *call)
{
    /* A context's set-up must not happen during the capture. */
    stream_for_and_lock(thread, call);
    tracer_unlock();
    active++;
}

static void after_beginning(struct thread *thread, const struct cuda_call *call)
{
    if (!call->succeeded) {
        active--;
        return;
    }
    thread->capture_stack = thread_call_and_lock(thread).stack;
    thread->captured_stream = call->request.stream;
    tracer_unlock();
}

static void after_ending(struct thread *thread, const struct cuda_call *call)
{
    if (!call->succeeded && call->error != CUDA_ERROR_STREAM_CAPTURE_INVALIDATED &&
        call->error != CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
        return;
    active--;
    if (thread->captured_stream == call->request.stream)
        thread->capture_stack = 0;
}

const struct handlers BEGIN_CAPTURE = {before_beginning, after_beginning};
const struct handlers END_CAPTURE = {.exit = after_ending};
