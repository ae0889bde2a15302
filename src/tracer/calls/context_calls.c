/* The calls that keep a context alive, change it, and destroy it. */
#include "cuda/driver.h"
#include "trace/errors.h"
#include "tracer/calls/handlers.h"
#include "tracer/calls/syncs.h"
#include "tracer/checks/allocations.h"
#include "tracer/checks/checks.h"
#include "tracer/checks/placement.h"
#include "tracer/journal/journal.h"
#include "tracer/model/captures.h"
#include "tracer/model/context_setup.h"
#include "tracer/model/context_use.h"
#include "tracer/model/memory.h"
#include "tracer/model/stream_table.h"
#include "tracer/watch/faults.h"
#include "tracer/watch/own_waits.h"

struct primary_context {
    CUcontext handle;
    long references;
};

static struct lock lock = LOCK(RANK_OWNER);
static struct map primaries GUARDED_BY(lock);     /* device -> struct primary_context */
static struct map green_devices GUARDED_BY(lock); /* CUgreenCtx -> CUdevice */

/* Destroying a context waits for its work, but returns success even if that work faults. */
static void wait_before_destroying(struct thread *thread, CUcontext handle)
{
    /* The frees that it causes need the stack, and come where none can be taken. */
    thread_origin(thread);
    struct context *context = context_find(handle);
    bool is_capturing = context_is_capturing(handle);
    if (context) {
        wait_begin_for_teardown(thread, context);
        thread->wait.is_certain = false;
    }
    struct context_use use;
    if (is_capturing) {
        wait_for_context(handle, journal_time() + tracer_options.exit_wait,
                         NOTICED_BY_TEARDOWN_WAIT);
    } else if (!fault_was_recorded(context) && context_enter(&use, handle)) {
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
    if (checks_are_on() && context_find(handle))
        checks_at_end(context_find(handle), thread_origin(thread));
    context_uses_suspend(handle);
    thread->closing = handle;
}

static void after_teardown(struct thread *thread, const struct cuda_call *call)
{
    context_uses_resume(thread->closing);
    thread->closing = NULL;
    wait_end(thread, call->error, true);
    FOR_EACH_CONTEXT (context) {
        if (context->destroyed && context->destroyer == thread->id) {
            streams_release_all(context);
            markers_unmap(&context->markers);
            event_pool_forget(&context->events);
            if (checks_are_on())
                allocations_context_destroyed(context, thread_origin(thread).stack);
            context->destroyer = 0;
        }
    }
}

static struct primary_context count_reference(CUdevice device, CUcontext handle, long change)
{
    lock_take(&lock);
    struct primary_context *primary = MAP_INSERT(&primaries, device, struct primary_context);
    primary->handle = handle ? handle : primary->handle;
    primary->references += primary->references + change < 0 ? 0 : change;
    struct primary_context now = *primary;
    lock_release(&lock);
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
    context_note_green(green, primary);
    lock_take(&lock);
    *MAP_INSERT(&green_devices, call->details.green, CUdevice) = device;
    lock_release(&lock);
}

static void before_destroying_green(struct thread *thread, const struct cuda_call *call)
{
    lock_take(&lock);
    CUdevice *known = MAP_FIND(&green_devices, call->details.handle), device = known ? *known : -1;
    if (known)
        map_remove(&green_devices, known);
    lock_release(&lock);
    if (device >= 0)
        release(thread, device);
}

static void after_setting_limit(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    struct context *context = context_find(call->context);
    if (call->succeeded && context)
        context_read_limits(context);
}

static void after_enabling_peer_access(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    if (call->succeeded)
        memory_opened_to_peers(call->details.handle);
    CUdevice device;
    if (call->succeeded && checks_are_on() && !driver.cuCtxGetDevice(&device))
        placement_open_to(device);
}

const struct handlers SET_LIMIT = {.exit = after_setting_limit};
const struct handlers ENABLE_PEER_ACCESS = {.exit = after_enabling_peer_access};
const struct handlers RETAIN_PRIMARY = {.exit = after_retaining};
const struct handlers RELEASE_PRIMARY = {before_releasing, after_teardown};
const struct handlers RESET_PRIMARY = {before_resetting, after_teardown};
const struct handlers DESTROY_CONTEXT = {before_destroying, after_teardown};
const struct handlers CREATE_GREEN = {.exit = after_creating_green};
const struct handlers DESTROY_GREEN = {before_destroying_green, after_teardown};
