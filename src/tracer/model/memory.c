#include "tracer/model/memory.h"

#include "base/map.h"
#include "base/peek.h"
#include "cuda/driver.h"
#include "tracer/guard/locks.h"
#include "tracer/journal/journal.h"

enum {
    MOST_LIVE = 65536,
    PAST_KEPT = 8192
};

static struct lock lock = LOCK(RANK_OWNER);
static struct {
    struct map live;                   /* base -> struct allocation */
    struct allocation past[PAST_KEPT]; /* a ring of those that were freed, or failed */
    struct map opened_to_peers;        /* contexts */
    uint64_t past_count, serials;
} history GUARDED_BY(lock);
static _Atomic bool history_has_gaps; /* so an address that looks freed may be in use again */

static void retire(struct allocation *allocation, uint32_t stack) NEEDS(lock)
{
    allocation->freed_stack = stack;
    allocation->freed_after = journal_last_sequence();
    if (stack)
        history.past[history.past_count++ % PAST_KEPT] = *allocation;
    map_remove(&history.live, allocation);
}

void memory_opened_to_peers(CUcontext context)
{
    lock_take(&lock);
    *MAP_INSERT(&history.opened_to_peers, context, bool) = true;
    lock_release(&lock);
}

void memory_context_destroyed(CUcontext context, uint32_t stack)
{
    lock_take(&lock);
    MAP_FOR_EACH (struct allocation, allocation, &history.live)
        if (allocation->context == context)
            retire(allocation, stack);
    lock_release(&lock);
}

void memory_allocated(struct allocation allocation)
{
    lock_take(&lock);
    allocation.serial = ++history.serials;
    allocation.allocated_after = journal_last_sequence();
    if (allocation.kind == MEMORY_NULL)
        history.past[history.past_count++ % PAST_KEPT] = allocation;
    else if (map_count(&history.live) < MOST_LIVE)
        *MAP_INSERT(&history.live, allocation.base, struct allocation) = allocation;
    else
        history_has_gaps = true;
    lock_release(&lock);
}

uint64_t memory_serial_at(uint64_t base)
{
    lock_take(&lock);
    const struct allocation *allocation = MAP_FIND(&history.live, base);
    uint64_t serial = allocation ? allocation->serial : 0;
    lock_release(&lock);
    return serial;
}

void memory_freed(uint64_t serial, uint64_t base, uint64_t end, uint32_t stack)
{
    lock_take(&lock);
    struct allocation *allocation = MAP_FIND(&history.live, base);
    /* Another thread may already have been given the same address. */
    if (allocation && allocation->serial != serial)
        allocation = NULL;
    while (allocation) {
        base += allocation->size;
        retire(allocation, stack);
        allocation = base < end ? MAP_FIND(&history.live, base) : NULL;
    }
    lock_release(&lock);
}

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
    driver.cuPointerGetAttributes(1, &which, (void *[]){&type}, address);
    return type != 0;
}

static const struct allocation *search(uint64_t address, uint64_t sequence, bool *is_live_now)
    NEEDS(lock)
{
    const struct allocation *found = NULL;
    MAP_FOR_EACH (struct allocation, allocation, &history.live) {
        found = later_of(found, allocation, address, sequence);
        *is_live_now |= address - allocation->base < allocation->size;
    }
    for (size_t i = 0; i < PAST_KEPT && i < history.past_count; i++)
        found = later_of(found, &history.past[i], address, sequence);
    return found;
}

struct pointer_facts memory_describe(uint64_t address, uint64_t sequence)
{
    struct pointer_facts unknown = {.address = address,
                                    .kind = address ? MEMORY_UNKNOWN : MEMORY_NULL};
    struct pointer_facts facts = unknown;
    bool is_live_now = false;
    lock_take(&lock);
    const struct allocation *found = search(address, sequence, &is_live_now);
    bool was_freed = found && found->freed_stack && found->freed_after < sequence;
    if (found)
        facts = (struct pointer_facts){.address = address,
                                       .base = found->base,
                                       .size = found->size,
                                       .kind = found->kind,
                                       .device = MAP_FIND(&history.opened_to_peers, found->context)
                                                     ? (uint32_t)UNKNOWN
                                                     : found->device,
                                       .allocated_stack = found->allocated_stack,
                                       .freed_stack = was_freed ? found->freed_stack : 0};
    lock_release(&lock);
    if (!address || (found && !was_freed))
        return facts;
    if (history_has_gaps || (!is_live_now && driver_knows(address)))
        return unknown;

    /* Both can hold, since malloc may take over a range that the driver has given back. */
    if (find_mapping(is_ordinary_memory, &address))
        facts.kind = MEMORY_PAGEABLE;
    return facts;
}
