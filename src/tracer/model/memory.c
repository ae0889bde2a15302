#include "tracer/model/memory.h"

#include "base/peek.h"
#include "cuda/driver.h"
#include "trace/errors.h"
#include "tracer/calls/syncs.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/captures.h"
#include "tracer/model/streams.h"
#include "tracer/model/threads.h"

enum {
    MOST_LIVE = 65536,
    PAST_KEPT = 8192
};

struct allocation {
    uint64_t base, size;
    uint64_t serial;
    uint64_t allocated_after, freed_after; /* sequence numbers of work */
    CUcontext context;                     /* null if it outlives its context */
    uint32_t kind, device;
    uint32_t allocated_stack, freed_stack;
};

static struct map live;                   /* base -> struct allocation */
static struct allocation past[PAST_KEPT]; /* a ring of those that were freed, or failed */
static struct map opened_to_peers;        /* contexts */
static uint64_t past_count, serials;
static bool history_has_gaps; /* so an address that looks freed may be in use again */

static void retire(struct allocation *allocation, uint32_t stack)
{
    allocation->freed_stack = stack;
    allocation->freed_after = streams_last_sequence();
    if (stack)
        past[past_count++ % PAST_KEPT] = *allocation;
    map_remove(&live, allocation);
}

void memory_opened_to_peers(CUcontext context)
{
    *MAP_INSERT(&opened_to_peers, context, bool) = true;
}

void memory_context_destroyed(CUcontext context, const struct thread *thread)
{
    MAP_FOR_EACH (struct allocation, allocation, &live)
        if (allocation->context == context)
            retire(allocation, thread && thread->current.api ? thread->current.stack : 0);
}

static void after_allocating(struct thread *thread, const struct cuda_call *call)
{
    const struct details *details = &call->details;
    if (!call->succeeded && error_kills_context(call->error))
        return;
    CUdevice device = 0;
    driver.cuCtxGetDevice(&device);
    uint32_t stack = thread_call_and_lock(thread).stack;
    struct allocation allocation = {
        .base = details->destination,
        .size = details->amount,
        .serial = ++serials,
        .allocated_after = streams_last_sequence(),
        .context = details->flags & ALLOCATION_OUTLIVES_CONTEXT ? NULL : call->context,
        .kind = call->succeeded ? details->memory : MEMORY_NULL,
        .device =
            details->flags & ALLOCATION_OUTLIVES_CONTEXT ? (uint32_t)UNKNOWN : (uint32_t)device,
        .allocated_stack = stack,
    };
    if (!call->succeeded)
        past[past_count++ % PAST_KEPT] = allocation;
    else if (map_count(&live) < MOST_LIVE)
        *MAP_INSERT(&live, allocation.base, struct allocation) = allocation;
    else
        history_has_gaps = true;
    tracer_unlock();
}

static void before_freeing(struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    const struct allocation *allocation = MAP_FIND(&live, call->details.destination);
    thread->freeing = allocation ? allocation->serial : 0;
    tracer_unlock();
    if (call->details.waiting)
        wait_begin_perhaps(thread, call);
}

static void after_freeing(struct thread *thread, const struct cuda_call *call)
{
    wait_end(thread, call->error, false);
    if (!call->succeeded || !thread->freeing)
        return;
    /* A captured free has not happened: it only ends what is known about the memory. */
    bool captured = !call->details.waiting && stream_is_capturing(call->details.stream);
    uint32_t stack = thread_call_and_lock(thread).stack;
    uint64_t base = call->details.destination, end = base + call->details.amount;
    struct allocation *allocation = MAP_FIND(&live, base);
    /* Another thread may already have been given the same address. */
    if (allocation && allocation->serial != thread->freeing)
        allocation = NULL;
    while (allocation) {
        base += allocation->size;
        retire(allocation, captured ? 0 : stack);
        allocation = base < end ? MAP_FIND(&live, base) : NULL; /* one unmap can end several maps */
    }
    tracer_unlock();
}

const struct handlers ALLOCATE = {.exit = after_allocating};
const struct handlers FREE = {before_freeing, after_freeing};

static const struct allocation *later_of(const struct allocation *best,
                                         const struct allocation *other, uint64_t address,
                                         uint64_t sequence)
{
    bool holds = address ? other->kind != MEMORY_NULL && address - other->base < other->size
                         : other->kind == MEMORY_NULL;
    bool is_later = !best || other->serial > best->serial;
    return holds && is_later && other->allocated_after < sequence ? other : best;
}

/* CUDA's own mappings of host and managed memory are shared or inaccessible. */
static bool is_ordinary_memory(const struct mapping *mapping, void *address)
{
    return *(uint64_t *)address - mapping->start < mapping->end - mapping->start &&
           mapping->permissions[0] == 'r' && mapping->permissions[3] == 'p';
}

/* Module globals, and memory from other processes or APIs, come without a call that is followed. */
static bool driver_knows(uint64_t address)
{
    CUpointer_attribute which = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    tracer_unlock();
    driver.cuPointerGetAttributes(1, &which, (void *[]){&type}, address);
    tracer_lock();
    return type != 0;
}

struct pointer_facts memory_describe(uint64_t address, uint64_t sequence)
{
    const struct allocation *found = NULL;
    MAP_FOR_EACH (struct allocation, allocation, &live)
        found = later_of(found, allocation, address, sequence);
    bool is_ours_now = false;
    MAP_FOR_EACH (struct allocation, allocation, &live)
        is_ours_now |= address - allocation->base < allocation->size;
    for (size_t i = 0; i < PAST_KEPT && i < past_count; i++)
        found = later_of(found, &past[i], address, sequence);

    struct pointer_facts unknown = {.address = address,
                                    .kind = address ? MEMORY_UNKNOWN : MEMORY_NULL};
    struct pointer_facts facts = unknown;
    bool was_freed = found && found->freed_stack && found->freed_after < sequence;
    if (found)
        facts = (struct pointer_facts){.address = address,
                                       .base = found->base,
                                       .size = found->size,
                                       .kind = found->kind,
                                       .device = MAP_FIND(&opened_to_peers, found->context)
                                                     ? (uint32_t)UNKNOWN
                                                     : found->device,
                                       .allocated_stack = found->allocated_stack,
                                       .freed_stack = was_freed ? found->freed_stack : 0};
    if (!address || (found && !was_freed))
        return facts;
    if (history_has_gaps || (!is_ours_now && driver_knows(address)))
        return unknown;
    /* Both can hold, since malloc may take over a range that the driver has given back. */
    if (find_mapping(is_ordinary_memory, &address))
        facts.kind = MEMORY_PAGEABLE;
    return facts;
}
