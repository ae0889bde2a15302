#include "tracer/calls/teardown.h"

#include "cuda/driver.h"
#include "trace/errors.h"
#include "tracer/calls/syncs.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/captures.h"
#include "tracer/model/context_use.h"
#include "tracer/model/contexts.h"
#include "tracer/model/streams.h"
#include "tracer/model/threads.h"
#include "tracer/watch/faults.h"
#include "tracer/watch/own_waits.h"

struct primary_context {
    CUcontext handle;
    long references;
};

static struct map primaries;     /* device -> struct primary_context */
static struct map green_devices; /* CUgreenCtx -> CUdevice */

/* Destroying a context waits for its work, but returns success even if that work faults. */
static void wait_before_destroying(struct thread *thread, CUcontext handle)
{
    thread_call_and_lock(thread);
    struct context *context = context_find(handle);
    bool is_capturing = context_is_capturing(handle);
    tracer_unlock();
    if (context) {
        wait_begin_for_teardown(thread, context);
        thread->wait.is_certain = false;
    }
    struct context_use use;
    if (is_capturing) {
        wait_for_context(handle, recorder_time() + tracer_options.exit_wait,
                         NOTICED_BY_TEARDOWN_WAIT);
    } else if (!(context && context->dead) && context_enter(&use, handle)) {
        int error = (int)driver.cuCtxSynchronize();
        context_leave(&use);
        thread->wait.is_certain = error == 0;
        if (error_kills_context(error))
            fault_noticed(thread, handle, error, NOTICED_BY_TEARDOWN_WAIT);
    }
}

static void begin_teardown(struct thread *thread, CUcontext handle, bool is_last_use)
{
    if (!handle || !is_last_use)
        return;
    wait_before_destroying(thread, handle);
    context_uses_suspend(handle);
    thread->closing = handle;
}

static void after_teardown(struct thread *thread, const struct cuda_call *call)
{
    context_uses_resume(thread->closing);
    thread->closing = NULL;
    wait_end(thread, call->error, true);
    tracer_lock();
    FOR_EACH (context, &contexts.all) {
        if ((*context)->destroyed && (*context)->destroyer == thread->id) {
            streams_release_all(*context);
            markers_unmap(&(*context)->markers);
            (*context)->destroyer = 0;
        }
    }
    tracer_unlock();
}

static struct primary_context count_reference(CUdevice device, CUcontext handle, long change)
{
    tracer_lock();
    struct primary_context *primary = MAP_INSERT(&primaries, device, struct primary_context);
    primary->handle = handle ? handle : primary->handle;
    primary->references += primary->references + change < 0 ? 0 : change;
    struct primary_context now = *primary;
    tracer_unlock();
    return now;
}

static void release(struct thread *thread, CUdevice device)
{
    struct primary_context primary = count_reference(device, NULL, -1);
    begin_teardown(thread, primary.handle, primary.references == 0);
}

static void after_retaining(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    if (call->succeeded)
        count_reference(call->details.device, call->details.handle, 1);
}

static void before_releasing(struct thread *thread, const struct cuda_call *call)
{
    release(thread, call->details.device);
}

static void before_resetting(struct thread *thread, const struct cuda_call *call)
{
    begin_teardown(thread, count_reference(call->details.device, NULL, 0).handle, true);
}

static void before_destroying(struct thread *thread, const struct cuda_call *call)
{
    begin_teardown(thread, call->details.handle, true);
}

/* A green context holds a reference to its device's primary context. */
static void after_creating_green(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    CUdevice device = call->details.device;
    CUcontext green = NULL, primary = NULL;
    if (!call->succeeded || driver.cuCtxFromGreenCtx(&green, call->details.green) ||
        driver.cuDevicePrimaryCtxRetain(&primary, device))
        return;
    driver.cuDevicePrimaryCtxRelease(device);
    count_reference(device, primary, 1);
    context_uses_forget(green);
    tracer_lock();
    context_note_green(green, primary);
    *MAP_INSERT(&green_devices, call->details.green, CUdevice) = device;
    tracer_unlock();
}

static void before_destroying_green(struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    CUdevice *known = MAP_FIND(&green_devices, call->details.handle), device = known ? *known : -1;
    if (known)
        map_remove(&green_devices, known);
    tracer_unlock();
    if (device >= 0)
        release(thread, device);
}

const struct handlers RETAIN_PRIMARY = {.exit = after_retaining};
const struct handlers RELEASE_PRIMARY = {before_releasing, after_teardown};
const struct handlers RESET_PRIMARY = {before_resetting, after_teardown};
const struct handlers DESTROY_CONTEXT = {before_destroying, after_teardown};
const struct handlers CREATE_GREEN = {.exit = after_creating_green};
const struct handlers DESTROY_GREEN = {before_destroying_green, after_teardown};
