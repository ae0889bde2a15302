#include "tracer/model/captures.h"

#include "base/array.h"
#include "cuda/driver.h"
#include "tracer/guard/locks.h"
#include "tracer/model/doubt.h"

static struct lock lock = LOCK(RANK_OWNER);
static ARRAY(struct capture) captures GUARDED_BY(lock);
static _Atomic size_t active;
static _Atomic bool has_begun_foreign;

/* Those that the driver has not said are over. The list may drop one too soon, so this is apart. */
static _Atomic size_t unended;

bool captures_are_active(void)
{
    return active > 0;
}

static bool is_captured_for_graphics(CUstream stream)
{
    bool found = false;
    lock_take(&lock);
    FOR_EACH (capture, &captures)
        found |= capture->is_foreign && capture->origin == stream;
    lock_release(&lock);
    return found;
}

bool stream_is_capturing(CUstream stream)
{
    if ((!unended && !model_is_doubted()) || stream == ANY_STREAM || stream == EVERY_STREAM)
        return false;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return driver.cuStreamIsCapturing(stream, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
           status != CU_STREAM_CAPTURE_STATUS_NONE ||
           (has_begun_foreign && is_captured_for_graphics(stream));
}

bool context_is_capturing(CUcontext context)
{
    bool found = false;
    lock_take(&lock);
    FOR_EACH (capture, &captures)
        found |= capture->context == context;
    lock_release(&lock);
    return found;
}

uint32_t capture_begun_by(uint32_t thread)
{
    if (!active || model_is_doubted())
        return 0;
    uint32_t stack = 0;
    lock_take(&lock);
    FOR_EACH (capture, &captures)
        if (!stack && capture->thread == thread && !capture->is_foreign)
            stack = capture->stack;
    lock_release(&lock);
    return stack;
}

void capture_begins(struct capture capture)
{
    capture.is_beginning = true;
    lock_take(&lock);
    ARRAY_APPEND(&captures, capture);
    active = captures.count;
    unended++;
    lock_release(&lock);
    if (capture.is_foreign)
        has_begun_foreign = true;
}

#define END_THOSE(condition)                                                                       \
    for (size_t i = captures.count; i-- > 0;) {                                                    \
        const struct capture *capture = &captures.items[i];                                        \
        if (condition)                                                                             \
            captures.items[i] = captures.items[--captures.count];                                  \
    }                                                                                              \
    active = captures.count;

void capture_has_begun(uint32_t thread, bool succeeded)
{
    lock_take(&lock);
    END_THOSE(!succeeded && capture->is_beginning && capture->thread == thread)
    unended -= !succeeded && unended;
    FOR_EACH (capture, &captures)
        capture->is_beginning &= capture->thread != thread;
    lock_release(&lock);
}

void capture_ended(uint32_t thread, CUstream origin, bool is_certain)
{
    lock_take(&lock);
    unended -= is_certain && unended;
    END_THOSE(capture->origin == origin && !capture->is_beginning &&
              (origin != CU_STREAM_PER_THREAD || capture->thread == thread))
    lock_release(&lock);
}

void captures_stream_destroyed(CUstream stream)
{
    lock_take(&lock);
    END_THOSE(capture->origin == stream)
    lock_release(&lock);
}

void captures_context_destroyed(CUcontext context)
{
    lock_take(&lock);
    END_THOSE(capture->context == context || capture->green == context)
    lock_release(&lock);
}

/* Another thread can still end the rest. */
void captures_thread_ended(uint32_t thread)
{
    lock_take(&lock);
    END_THOSE(capture->thread == thread && capture->origin == CU_STREAM_PER_THREAD)
    FOR_EACH (capture, &captures)
        capture->thread = capture->thread == thread ? 0 : capture->thread;
    lock_release(&lock);
}
