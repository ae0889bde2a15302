#include "tracer/checks/allocations.h"

#include "cuda/driver.h"
#include "tracer/checks/allocators.h"
#include "tracer/checks/budget.h"
#include "tracer/checks/patterns.h"
#include "tracer/checks/placement.h"
#include "tracer/checks/quarantine.h"
#include "tracer/checks/unwritten.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/captures.h"
#include "tracer/model/context_setup.h"
#include "tracer/model/context_use.h"
#include "tracer/model/stream_table.h"

#include <cupti.h>

#define LARGEST_REQUEST (UINT64_C(1) << 45)

/* Of the thread's current call. */
static _Thread_local struct {
    void *parameters; /* null unless they were changed */
    char original[sizeof(cuMemAllocPitch_v2_params)];
    size_t size;
    bool is_relaxed;
    CUstreamCaptureMode mode;
    struct buffer *buffer; /* claimed */
    CUdeviceptr earlier_result;
    size_t stand_in_pitch;
} own;

void parameters_replace(const struct cuda_call *call, const void *changed, size_t size)
{
    own.parameters = (void *)call->parameters;
    own.size = size;
    memcpy(own.original, own.parameters, size);
    memcpy(own.parameters, changed, size);
}

void parameters_restore(const void *parameters)
{
    if (own.parameters && own.parameters == parameters)
        memcpy(own.parameters, own.original, own.size);
    if (own.is_relaxed)
        driver.cuThreadExchangeStreamCaptureMode(&own.mode);
    own.parameters = NULL;
    own.is_relaxed = false;
}

/* With its pool off, PyTorch allocates and frees in the middle of a capture, which CUDA refuses.
 * Its pool would keep that memory for the graph, and so do these. */
static void let_through_capture(void)
{
    own.mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    own.is_relaxed = !driver.cuThreadExchangeStreamCaptureMode(&own.mode);
}

/* ---- Allocating ---- */

/* 0 for a request that CUDA will refuse. */
static uint64_t size_of_request(const struct cuda_call *call)
{
    const cuMemAllocPitch_v2_params *pitched = call->parameters;
    uint64_t size = call->details.amount;
    if (call->details.allocator == ALLOCATOR_PITCHED &&
        (!pitched->pPitch || pitched->WidthInBytes > LARGEST_REQUEST ||
         __builtin_mul_overflow(round_up(pitched->WidthInBytes, FULL_ALIGNMENT), pitched->Height,
                                &size)))
        return 0;
    return pitched->dptr && size <= LARGEST_REQUEST ? size : 0;
}

/* Null for memory that the checks cannot follow. A graph's own does not exist until the graph runs.
 */
static struct buffer *new_buffer(struct thread *thread, const struct cuda_call *call)
{
    const struct details *request = &call->details;
    bool is_from_pool = request->allocator == ALLOCATOR_POOL;
    if (request->allocator > ALLOCATOR_POOL || !size_of_request(call) ||
        (is_from_pool && (stream_is_capturing(request->stream) ||
                          stream_context_of(thread, call) != call->context)))
        return NULL;
    struct context *context = context_for(call->context);
    if (!context)
        return NULL;
    struct buffer *buffer = alloc_zeroed(sizeof *buffer);
    buffer->facts = (struct pointer_facts){.size = size_of_request(call),
                                           .kind = request->memory,
                                           .device = (uint32_t)context->device,
                                           .allocated_stack = thread_origin(thread).stack};
    buffer->context = context;
    buffer->is_from_pool = is_from_pool;
    return buffer;
}

static void redirect(const struct cuda_call *call, struct buffer *buffer)
{
    const cuMemAllocPitch_v2_params *asked = call->parameters;
    own.earlier_result = *asked->dptr;
    *asked->dptr = buffer->facts.base;
    if (call->details.allocator != ALLOCATOR_PITCHED) {
        parameters_replace(call, &(cuMemAlloc_v2_params){&buffer->stand_in, 1},
                           sizeof(cuMemAlloc_v2_params));
        return;
    }
    *asked->pPitch = buffer->facts.size / asked->Height;
    parameters_replace(call,
                       &(cuMemAllocPitch_v2_params){&buffer->stand_in, &own.stand_in_pitch, 1, 1},
                       offsetof(cuMemAllocPitch_v2_params, ElementSizeBytes));
}

static void make_room_for(uint64_t size)
{
    size_t free_bytes = 0, total = 0;
    if (quarantine_holds_memory() && !driver.cuMemGetInfo(&free_bytes, &total) &&
        free_bytes < size + GPU_PAGE)
        quarantine_release_all();
}

void allocation_begins(struct thread *thread, const struct cuda_call *call)
{
    struct buffer *buffer = own.buffer = new_buffer(thread, call);
    if (!buffer || !(running_checks & (CHECK_MEMORY | CHECK_UNWRITTEN)))
        return;
    enum caller caller = caller_of(thread);
    buffer->is_tensor = caller == CALLER_TORCH && !buffer->is_from_pool;
    buffer->is_in_graph = buffer->is_tensor && captures_are_active();
    struct context_use use;
    context_enter_current(&use);
    if (!(running_checks & CHECK_MEMORY) || caller == CALLER_EXEMPT ||
        size_is_exempt(buffer->facts.size))
        make_room_for(buffer->facts.size);
    else if (place_buffer(buffer, &call->details))
        redirect(call, buffer);
    context_leave(&use);
    if (buffer->is_in_graph)
        let_through_capture();
}

/* A pool's memory is filled in its stream's order, and any other before the program has it. */
static void fill(struct buffer *buffer, CUstream program_stream)
{
    bool wants_pattern = buffer->backing.kind && !buffer->pattern;
    bool wants_poison = (running_checks & CHECK_UNWRITTEN) && buffer->facts.kind == MEMORY_DEVICE;
    CUstream stream = buffer->is_from_pool ? program_stream : own_stream_of(buffer->context);
    if (!stream || !(wants_pattern || wants_poison))
        return;
    struct context_use use;
    context_enter_current(&use);
    if (wants_pattern)
        patterns_fill(buffer, stream);
    if (wants_poison)
        unwritten_poison(buffer, stream);
    if (!buffer->is_from_pool)
        driver.cuStreamSynchronize(stream);
    else if (buffer->backing.kind && !driver.cuEventCreate(&buffer->event, CU_EVENT_DISABLE_TIMING))
        driver.cuEventRecord(buffer->event, stream);
    context_leave(&use);
}

static void count(const struct cuda_call *call, enum backing_kind kind) NEEDS(buffers_lock)
{
    if (!(tracer_options.check & CHECK_MEMORY) ||
        call->details.allocator == ALLOCATOR_REGISTRATION || !call->details.amount)
        return;
    ++*(kind == BACKING_GUARDED ? &check_counts.guarded
        : kind                  ? &check_counts.padded
                                : &check_counts.unchecked);
    record_check_counts(record);
}

/* Returns null if the program did not get it. */
static struct buffer *confirm(struct buffer *buffer, const struct cuda_call *call)
{
    if (!buffer->backing.kind && !call->succeeded) {
        free(buffer);
        return NULL;
    }
    if (!buffer->backing.kind) {
        buffer->facts.base = call->details.destination;
        buffer->facts.size = call->details.amount;
        buffer->backing.reach =
            (struct span){buffer->facts.base, buffer->facts.base + buffer->facts.size};
    }
    if (!buffer->backing.kind || (call->succeeded && buffer->stand_in))
        return buffer;
    CUdeviceptr *result = ((const cuMemAlloc_v2_params *)call->parameters)->dptr;
    if (call->succeeded)
        give_up_check(
            CHECK_MEMORY,
            "check=memory cannot run, as this driver ignores changes to a call's arguments");
    else if (*result == buffer->facts.base)
        *result = own.earlier_result;
    quarantine_discard(buffer);
    return NULL;
}

void allocation_ends(struct thread *thread, const struct cuda_call *call)
{
    if (call->error == CUDA_ERROR_OUT_OF_MEMORY && call->details.allocator != ALLOCATOR_POOL &&
        caller_of(thread) == CALLER_TORCH)
        allocators_see_tensor_refused();
    struct buffer *buffer = own.buffer ? confirm(own.buffer, call) : NULL;
    own.buffer = NULL;
    if (buffer)
        fill(buffer, call->details.stream);
    lock_take(&buffers_lock);
    if (buffer && !buffer->backing.kind)
        buffers_add(buffer);
    if (buffer)
        buffer->state = BUFFER_LIVE;
    if (call->succeeded)
        count(call, buffer ? buffer->backing.kind : BACKING_NONE);
    lock_release(&buffers_lock);
}

/* ---- Freeing ---- */

static bool is_a_free(const struct cuda_call *call)
{
    return call->details.destination && !call->details.amount;
}

bool free_begins(const struct cuda_call *call)
{
    uint64_t address = call->details.destination;
    lock_take(&buffers_lock);
    struct buffer *buffer = is_a_free(call) ? buffers_live_at(address) : NULL;
    buffer = buffer && buffer->facts.base == address ? buffer : NULL;
    bool is_kept = buffer && buffer->is_tensor && (buffer->is_in_graph || captures_are_active());
    own.buffer = buffer && !is_kept && buffer->backing.kind ? buffer : NULL;
    if (own.buffer)
        buffer->state = BUFFER_CLAIMED;
    else if (buffer && !is_kept)
        buffers_remove(buffer);
    lock_release(&buffers_lock);

    if (own.buffer || is_kept)
        parameters_replace(call, &(CUdeviceptr){is_kept ? 0 : own.buffer->stand_in},
                           sizeof(CUdeviceptr));
    if (is_kept)
        let_through_capture();
    return !is_kept;
}

/* Returns false if there is no telling when the memory is done with. */
static bool mark_free_on_stream(struct thread *thread, const struct cuda_call *call,
                                struct buffer *buffer)
{
    struct context *context = context_for(stream_context_of(thread, call));
    struct context_use use;
    if (!context || context->device != buffer->context->device ||
        stream_is_capturing(call->details.stream))
        return false;
    if (context != buffer->context)
        buffer->event = NULL;
    buffer->context = context;
    if (context->handle == call->context)
        context_enter_current(&use);
    else if (!context_enter(&use, context->handle))
        return false;
    bool is_marked =
        (buffer->event || !driver.cuEventCreate(&buffer->event, CU_EVENT_DISABLE_TIMING)) &&
        !driver.cuEventRecord(buffer->event, call->details.stream);
    context_leave(&use);
    return is_marked;
}

void free_ends(struct thread *thread, const struct cuda_call *call)
{
    struct buffer *buffer = own.buffer;
    own.buffer = NULL;
    if (!buffer)
        return;
    bool is_freed =
        call->succeeded && (call->details.waiting || mark_free_on_stream(thread, call, buffer));
    struct origin origin = thread_origin(thread);
    lock_take(&buffers_lock);
    if (is_freed) {
        buffer->freed = origin;
        buffer->facts.freed_stack = origin.stack;
    } else if (!call->succeeded) {
        buffer->state = BUFFER_LIVE;
    }
    lock_release(&buffers_lock);
    if (is_freed)
        quarantine_add(buffer);
}

/* The tracer's locks are retired by now, and this one is never held for long. The backing stays. */
UNCHECKED void free_begins_untraced(const struct cuda_call *call)
{
    pthread_mutex_lock(&buffers_lock.mutex);
    struct buffer *buffer = is_a_free(call) ? buffers_around(call->details.destination) : NULL;
    if (buffer && buffer->stand_in && buffer->facts.base == call->details.destination &&
        !buffer->facts.freed_stack) {
        parameters_replace(call, &buffer->stand_in, sizeof buffer->stand_in);
        buffer->stand_in = 0;
    }
    pthread_mutex_unlock(&buffers_lock.mutex);
}

struct orphans {
    const struct context *context;
    ARRAY(struct buffer *) list;
};

static void claim_if_orphaned(struct buffer *buffer, void *data)
{
    struct orphans *orphans = data;
    if (buffer->context == orphans->context && buffer->state == BUFFER_LIVE &&
        !buffer->is_from_pool) {
        buffer->state = BUFFER_CLAIMED;
        ARRAY_APPEND(&orphans->list, buffer);
    }
}

void allocations_context_destroyed(const struct context *context, uint32_t stack)
{
    struct orphans orphans = {context};
    lock_take(&buffers_lock);
    buffers_visit(claim_if_orphaned, &orphans);
    FOR_EACH (orphan, &orphans.list) {
        (*orphan)->facts.freed_stack = stack;
        if (!(*orphan)->backing.kind) {
            buffers_remove(*orphan);
            *orphan = NULL;
        }
    }
    lock_release(&buffers_lock);
    FOR_EACH (orphan, &orphans.list)
        if (*orphan)
            quarantine_discard(*orphan);
    ARRAY_FREE(&orphans.list);
    quarantine_advance();
    quarantine_release_mappings();
}
