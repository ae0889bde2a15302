#include "tracer/model/captures.h"

#include "base/array.h"
#include "cuda/driver.h"
#include "tracer/calls/work.h"
#include "tracer/guard/guard.h"
#include "tracer/model/contexts.h"
#include "tracer/model/doubt.h"
#include "tracer/model/streams.h"
#include "tracer/model/threads.h"

struct capture {
    CUstream origin;
    CUcontext context, green;
    uint32_t thread, stack;
    bool is_beginning;
    bool is_foreign; /* into a graphics API's command list, which the driver may not call a capture
                      */
};

static ARRAY(struct capture) captures;
static _Atomic size_t active;
static _Atomic bool has_begun, has_begun_foreign;

bool captures_are_active(void)
{
    return active > 0;
}

static bool is_captured_for_graphics(CUstream stream)
{
    bool found = false;
    tracer_lock();
    FOR_EACH (capture, &captures)
        found |= capture->is_foreign && capture->origin == stream;
    tracer_unlock();
    return found;
}

bool stream_is_capturing(CUstream stream)
{
    if ((!has_begun && !model_is_doubted()) || stream == ANY_STREAM || stream == EVERY_STREAM)
        return false;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return driver.cuStreamIsCapturing(stream, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
           status != CU_STREAM_CAPTURE_STATUS_NONE ||
           (has_begun_foreign && is_captured_for_graphics(stream));
}

bool context_is_capturing(CUcontext context)
{
    FOR_EACH (capture, &captures)
        if (capture->context == context)
            return true;
    return false;
}

uint32_t capture_begun_by(const struct thread *thread)
{
    FOR_EACH (capture, &captures)
        if (capture->thread == thread->id && !capture->is_foreign && !model_is_doubted())
            return capture->stack;
    return 0;
}

#define END_THOSE(condition)                                                                       \
    for (size_t i = captures.count; i-- > 0;) {                                                    \
        const struct capture *capture = &captures.items[i];                                        \
        if (condition)                                                                             \
            captures.items[i] = captures.items[--captures.count];                                  \
    }                                                                                              \
    active = captures.count;

void captures_stream_destroyed(CUstream stream)
{
    END_THOSE(capture->origin == stream)
}

void captures_context_destroyed(CUcontext context)
{
    END_THOSE(capture->context == context || capture->green == context)
}

/* Another thread can still end the rest. */
void captures_thread_ended(uint32_t thread)
{
    END_THOSE(capture->thread == thread && capture->origin == CU_STREAM_PER_THREAD)
    FOR_EACH (capture, &captures)
        capture->thread = capture->thread == thread ? 0 : capture->thread;
}

/* Counting too many only costs time, so a capture counts from before it begins. A context's set-up
 * must not happen during it. */
static void begin(struct thread *thread, const struct cuda_call *call, bool is_foreign)
{
    uint32_t stack = thread_call_and_lock(thread).stack;
    tracer_unlock();
    const struct stream *stream = stream_for_and_lock(thread, call);
    ARRAY_APPEND(&captures, (struct capture){.origin = call->details.stream,
                                             .context = stream ? stream->context->handle : NULL,
                                             .green = stream ? stream->green : NULL,
                                             .thread = thread->id,
                                             .stack = stack,
                                             .is_beginning = true,
                                             .is_foreign = is_foreign});
    active = captures.count;
    has_begun = true;
    tracer_unlock();
}

static void before_beginning(struct thread *thread, const struct cuda_call *call)
{
    begin(thread, call, false);
}

static void before_beginning_foreign(struct thread *thread, const struct cuda_call *call)
{
    has_begun_foreign = true;
    begin(thread, call, true);
}

static void after_beginning(struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    END_THOSE(!call->succeeded && capture->is_beginning && capture->thread == thread->id)
    FOR_EACH (capture, &captures)
        capture->is_beginning &= capture->thread != thread->id;
    tracer_unlock();
}

static void end(const struct thread *thread, CUstream origin)
{
    tracer_lock();
    END_THOSE(capture->origin == origin && !capture->is_beginning &&
              (origin != CU_STREAM_PER_THREAD || capture->thread == thread->id))
    tracer_unlock();
}

/* Some errors end the capture, and others leave it going. */
static void after_ending(struct thread *thread, const struct cuda_call *call)
{
    if (call->succeeded || !stream_is_capturing(call->details.stream))
        end(thread, call->details.stream);
}

/* The graphics API runs the commands whenever it likes. */
static void after_ending_foreign(struct thread *thread, const struct cuda_call *call)
{
    end(thread, call->details.stream);
    if (call->succeeded)
        work_note_unknown(thread, call);
}

const struct handlers BEGIN_CAPTURE = {before_beginning, after_beginning};
const struct handlers END_CAPTURE = {.exit = after_ending};
const struct handlers BEGIN_FOREIGN_CAPTURE = {before_beginning_foreign, after_beginning};
const struct handlers END_FOREIGN_CAPTURE = {.exit = after_ending_foreign};
