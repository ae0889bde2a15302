/* The calls that allocate and free memory. */
#include "cuda/driver.h"
#include "trace/errors.h"
#include "tracer/calls/handlers.h"
#include "tracer/calls/syncs.h"
#include "tracer/checks/allocations.h"
#include "tracer/checks/checks.h"
#include "tracer/model/captures.h"
#include "tracer/model/memory.h"
#include "tracer/model/threads.h"

static void before_allocating(struct thread *thread, const struct cuda_call *call)
{
    if (checks_are_on())
        allocation_begins(thread, call);
}

static void after_allocating(struct thread *thread, const struct cuda_call *call)
{
    const struct details *details = &call->details;
    if (checks_are_on())
        allocation_ends(thread, call);
    if (!call->succeeded && error_kills_context(call->error))
        return;
    CUdevice device = 0;
    driver.cuCtxGetDevice(&device);
    bool outlives_context = allocator_outlives_context(details->allocator);
    memory_allocated((struct allocation){
        .base = details->destination,
        .size = details->amount,
        .context = outlives_context ? NULL : call->context,
        .kind = call->succeeded ? details->memory : MEMORY_NULL,
        .device = outlives_context ? (uint32_t)UNKNOWN : (uint32_t)device,
        .allocated_stack = thread_origin(thread).stack,
    });
}

static void before_freeing(struct thread *thread, const struct cuda_call *call)
{
    bool is_freed = !checks_are_on() || free_begins(call);
    thread->freeing = is_freed ? memory_serial_at(call->details.destination) : 0;
    if (call->details.waiting)
        wait_begin_perhaps(thread, call);
}

static void after_freeing(struct thread *thread, const struct cuda_call *call)
{
    const struct details *details = &call->details;
    wait_end(thread, call->error, false);
    if (checks_are_on())
        free_ends(thread, call);
    if (!call->succeeded || !thread->freeing)
        return;

    /* A captured free has not happened: it only ends what is known about the memory. */
    bool captured = !details->waiting && stream_is_capturing(details->stream);
    memory_freed(thread->freeing, details->destination, details->destination + details->amount,
                 captured ? 0 : thread_origin(thread).stack);
}

static void around_untraced_free(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    if (checks_are_on() && !call->has_returned)
        free_begins_untraced(call);
}

const struct handlers ALLOCATE = {before_allocating, after_allocating};
const struct handlers FREE = {before_freeing, after_freeing, around_untraced_free};
