#include "shim/contexts.h"

#include "shim/capture.h"
#include "shim/door.h"
#include "shim/driver.h"
#include "shim/exit.h"
#include "shim/faults.h"
#include "shim/kernels.h"
#include "shim/memory.h"
#include "shim/recorder.h"
#include "shim/streams.h"
#include "shim/syncs.h"
#include "shim/thread.h"
#include "shim/watcher.h"
#include "trace/errors.h"

struct primary_context {
    CUcontext handle;
    long references;
};

struct context_list contexts;
static struct map live;      /* handle -> struct context * */
static struct map primaries; /* device -> struct primary_context */

struct context *context_find(CUcontext handle)
{
    struct context **found = MAP_FIND(&live, handle);
    return found ? *found : NULL;
}

static uint32_t attribute(CUdevice device, CUdevice_attribute which)
{
    int value = 0;
    return driver.cuDeviceGetAttribute(&value, which, device) == CUDA_SUCCESS ? (uint32_t)value : 0;
}

#define ATTRIBUTE(name) attribute(device, CU_DEVICE_ATTRIBUTE_##name)

static struct context_event describe_device(CUdevice device)
{
    return (struct context_event){
        EVENT_HEAD(EVENT_CONTEXT, context_event),
        .device = (uint32_t)device,
        .architecture =
            10 * ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR) + ATTRIBUTE(COMPUTE_CAPABILITY_MINOR),
        .driver_version = driver_version(),
        .max_grid = {ATTRIBUTE(MAX_GRID_DIM_X), ATTRIBUTE(MAX_GRID_DIM_Y),
                     ATTRIBUTE(MAX_GRID_DIM_Z)},
        .max_block = {ATTRIBUTE(MAX_BLOCK_DIM_X), ATTRIBUTE(MAX_BLOCK_DIM_Y),
                      ATTRIBUTE(MAX_BLOCK_DIM_Z)},
        .max_threads_per_block = ATTRIBUTE(MAX_THREADS_PER_BLOCK),
        .registers_per_block = ATTRIBUTE(MAX_REGISTERS_PER_BLOCK),
        .shared_per_block = ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK),
        .shared_opt_in = ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
        .multiprocessors = ATTRIBUTE(MULTIPROCESSOR_COUNT),
    };
}

/* The context must be current. */
static void read_limits(struct context *context)
{
    size_t stack = 0;
    driver.cuCtxGetLimit(&stack, CU_LIMIT_STACK_SIZE);
    uint64_t capacity = printf_buffer_size();
    tracer_lock();
    context->stack_limit = stack;
    printf_buffer_resized(context, capacity);
    tracer_unlock();
}

static struct context *set_up(CUcontext handle)
{
    struct context_visit visit;
    if (!driver_enter_context(handle, &visit))
        return NULL;
    struct context *context = alloc_zeroed(sizeof *context);
    context->handle = handle;
    driver.cuCtxGetDevice(&context->device);
    struct context_event event = describe_device(context->device);
    char name[256] = "";
    driver.cuDeviceGetName(name, sizeof name - 1, context->device);
    bool has_markers = tracer_options.markers == MARKERS_OFF || markers_map(&context->markers);

    tracer_lock();
    event.name = record_string(name);
    event.id = context->id = NEXT_ID(contexts);
    record(&event.head);
    if (!has_markers)
        record_text(EVENT_REMARK, "a context refused the memory for markers, so a fault in it will "
                                  "have several suspects, and a hang may go unseen");
    tracer_unlock();
    read_limits(context);
    driver_leave_context(&visit);

    tracer_lock();
    ARRAY_APPEND(&contexts.all, context);
    *MAP_INSERT(&live, handle, struct context *) = context;
    tracer_unlock();
    exit_wait_arm();
    watcher_start();
    return context;
}

static struct context *find_with_lock(CUcontext handle)
{
    tracer_lock();
    struct context *context = context_find(handle);
    tracer_unlock();
    return context;
}

struct context *context_for(CUcontext handle)
{
    struct context *context = find_with_lock(handle);
    if (context || !handle)
        return context;
    setup_lock();
    context = find_with_lock(handle);
    if (!context)
        context = set_up(handle);
    setup_unlock();
    return context;
}

void context_destroyed(CUcontext handle)
{
    tracer_lock();
    struct context **found = MAP_FIND(&live, handle);
    if (found) {
        (*found)->destroyed = true;
        map_remove(&live, (void *)found);
    }
    streams_context_destroyed(handle);
    memory_context_destroyed(handle, thread_if_known());
    kernels_forget_handles();
    tracer_unlock();
}

static void after_setting_limit(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    struct context *context = find_with_lock(call->context);
    if (call->succeeded && context)
        read_limits(context);
}

const struct handlers SET_LIMIT = {.exit = after_setting_limit};

/* Destroying a context waits for its work, but returns success even if that work faults. */
static void wait_before_destroying(struct thread *thread, CUcontext handle)
{
    thread_call_and_lock(thread);
    struct context *context = context_find(handle);
    bool is_busy = context && !context->dead && context->last_work > context->waited_through;
    tracer_unlock();
    if (!context)
        return;
    wait_begin_for_context(thread, context);
    thread->wait.is_certain = false;
    struct context_visit visit;
    if (!is_busy || captures_are_active() || !driver_enter_context(handle, &visit))
        return;
    int error = (int)driver.cuCtxSynchronize();
    driver_leave_context(&visit);
    thread->wait.is_certain = error == 0;
    if (error_kills_context(error))
        fault_noticed(thread, handle, error, WITNESS_TEARDOWN_WAIT);
}

static void after_destroying(struct thread *thread, const struct cuda_call *call)
{
    struct context *context = thread->wait.scope ? thread->wait.context : NULL;
    wait_end(thread, call->error, true);
    tracer_lock();
    if (context && context->destroyed) {
        streams_release_all(context);
        markers_unmap(&context->markers);
    }
    tracer_unlock();
}

static struct primary_context count_reference(CUdevice device, CUcontext handle, long change)
{
    tracer_lock();
    struct primary_context *primary = MAP_INSERT(&primaries, device, struct primary_context);
    primary->handle = handle ? handle : primary->handle;
    primary->references += change;
    struct primary_context now = *primary;
    tracer_unlock();
    return now;
}

static void after_retaining(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    if (call->succeeded)
        count_reference(call->request.device, call->request.handle, 1);
}

static void before_releasing(struct thread *thread, const struct cuda_call *call)
{
    struct primary_context primary = count_reference(call->request.device, NULL, -1);
    if (primary.references == 0)
        wait_before_destroying(thread, primary.handle);
}

static void before_resetting(struct thread *thread, const struct cuda_call *call)
{
    wait_before_destroying(thread, count_reference(call->request.device, NULL, 0).handle);
}

static void before_destroying(struct thread *thread, const struct cuda_call *call)
{
    wait_before_destroying(thread, call->request.handle);
}

const struct handlers RETAIN_PRIMARY = {.exit = after_retaining};
const struct handlers RELEASE_PRIMARY = {before_releasing, after_destroying};
const struct handlers RESET_PRIMARY = {before_resetting, after_destroying};
const struct handlers DESTROY_CONTEXT = {before_destroying, after_destroying};
