#include "tracer/model/contexts.h"

#include "cuda/driver.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/captures.h"
#include "tracer/model/context_use.h"
#include "tracer/model/doubt.h"
#include "tracer/model/graph_markers.h"
#include "tracer/model/kernels.h"
#include "tracer/model/memory.h"
#include "tracer/model/streams.h"
#include "tracer/model/threads.h"
#include "tracer/watch/exit.h"
#include "tracer/watch/watcher.h"

struct context_list contexts;
static struct map live;   /* handle -> struct context * */
static struct map greens; /* handle -> the primary context's */
static _Atomic bool has_greens;

CUcontext context_around(CUcontext handle)
{
    const CUcontext *primary = MAP_FIND(&greens, handle);
    return primary ? *primary : handle;
}

void context_note_green(CUcontext green, CUcontext primary)
{
    *MAP_INSERT(&greens, green, CUcontext) = primary;
    has_greens = true;
}

CUcontext context_current_green(CUcontext reported)
{
    CUcontext current = NULL;
    if (has_greens || model_is_doubted())
        driver.cuCtxGetCurrent(&current);
    return current != reported ? current : NULL;
}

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
        .flags = (ATTRIBUTE(MPS_ENABLED) ? CONTEXT_UNDER_MPS : 0) |
                 (ATTRIBUTE(PAGEABLE_MEMORY_ACCESS) ? CONTEXT_READS_HOST_MEMORY : 0),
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
    struct context_use use;
    if (!context_enter_for_call(&use, handle))
        return NULL;
    struct context *context = alloc_zeroed(sizeof *context);
    context->handle = handle;
    driver.cuCtxGetDevice(&context->device);
    struct context_event event = describe_device(context->device);
    char name[256] = "";
    driver.cuDeviceGetName(name, sizeof name - 1, context->device);
    bool has_markers = tracer_options.markers == MARKERS_OFF || markers_map(&context->markers);
    if (tracer_options.markers == MARKERS_ALL)
        context->graph_marker = graph_marker_load();

    tracer_lock();
    event.name = record_string(name);
    event.id = context->id = NEXT_ID(contexts);
    record(&event.head);
    if (!has_markers)
        record_text(EVENT_REMARK, "a context refused the memory for markers, so a fault in it will "
                                  "have several suspects, and a hang may go unseen");
    tracer_unlock();
    read_limits(context);
    context_leave(&use);
    int error = context_error(handle);

    tracer_lock();
    context->dead = error && recorded()->faulted;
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
    const struct thread *thread = thread_if_known();
    context_uses_forget(handle);
    tracer_lock();
    CUcontext *green = MAP_FIND(&greens, handle);
    if (green)
        map_remove(&greens, (void *)green);
    captures_context_destroyed(handle);
    struct context **found = MAP_FIND(&live, handle);
    if (found) {
        (*found)->destroyed = true;
        (*found)->destroyer = thread ? thread->id : 0;
        map_remove(&live, (void *)found);
    }
    streams_context_destroyed(handle);
    memory_context_destroyed(handle, thread);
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

static void after_enabling_peer_access(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    tracer_lock();
    if (call->succeeded)
        memory_opened_to_peers(call->details.handle);
    tracer_unlock();
}

const struct handlers ENABLE_PEER_ACCESS = {.exit = after_enabling_peer_access};
