#include "tracer/model/context_setup.h"

#include "cuda/driver.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/context_use.h"
#include "tracer/model/graph_markers.h"
#include "tracer/model/printf_buffer.h"
#include "tracer/model/stream_markers.h"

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

void context_read_limits(struct context *context)
{
    size_t stack = 0, heap = 0;
    driver.cuCtxGetLimit(&stack, CU_LIMIT_STACK_SIZE);
    driver.cuCtxGetLimit(&heap, CU_LIMIT_MALLOC_HEAP_SIZE);
    context->stack_limit = stack;
    context->heap_limit = heap;
    printf_buffer_read_size(context);
}

static struct context *set_up(CUcontext handle) NEEDS(setup_lock)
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
    bool wants_markers = tracer_options.markers != MARKERS_OFF;
    bool writes = markers_are_written() || tracer_options.markers == MARKERS_ALL;
    bool has_memory = wants_markers && writes && markers_map(&context->markers);
    context->has_markers = markers_are_written() ? has_memory : wants_markers;
    if (tracer_options.markers == MARKERS_ALL)
        context->graph_marker = graph_marker_load();

    event.name = record_string(name);
    event.id = context->id = newest_context() ? newest_context()->id + 1 : 1;
    record(&event.head);
    if (wants_markers && !context->has_markers)
        record_text(EVENT_REMARK, "a context refused the memory for markers, so a fault in it will "
                                  "have several suspects, and a hang may go unseen");
    context_read_limits(context);
    context_leave(&use);
    context->dead = context_error(handle) && contexts_have_faulted();
    context_add(context);
    return context;
}

struct context *context_for(CUcontext handle)
{
    struct context *context = context_find(handle);
    if (context || !handle)
        return context;
    lock_take(&setup_lock);
    context = context_find(handle);
    if (!context)
        context = set_up(handle);
    lock_release(&setup_lock);
    return context;
}
