#include "tracer/model/memory.h"

#include "base/map.h"
#include "tracer/guard/locks.h"
#include "tracer/journal/journal.h"

#include <unistd.h>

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
static _Atomic bool history_has_gaps;
/* Of all allocations. Some runtimes handle a signal for each null pointer, and must not wait. */
static _Atomic uint64_t lowest = UINT64_MAX, highest;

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
    if (allocation.kind == MEMORY_DEVICE && allocation.base < lowest)
        lowest = allocation.base;
    if (allocation.kind == MEMORY_DEVICE && allocation.base + allocation.size > highest)
        highest = allocation.base + allocation.size;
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

static void add_to_copy(struct memory_history *copy, struct allocation allocation) NEEDS(lock)
{
    if (MAP_FIND(&history.opened_to_peers, allocation.context))
        allocation.device = (uint32_t)UNKNOWN;
    ARRAY_APPEND(&copy->allocations, allocation);
}

struct memory_history memory_copy_history(void)
{
    struct memory_history copy = {.has_gaps = history_has_gaps};
    lock_take(&lock);
    MAP_FOR_EACH (struct allocation, allocation, &history.live)
        add_to_copy(&copy, *allocation);
    for (size_t i = 0; i < PAST_KEPT && i < history.past_count; i++)
        add_to_copy(&copy, history.past[i]);
    lock_release(&lock);
    return copy;
}

UNCHECKED bool memory_find_from_signal(uint64_t address, struct allocation *found)
{
    enum {
        MOST_TRIES = 100,
        MALLOC_HEADER = 16 /* which free() reads */
    };
    if (address >= highest || address + MALLOC_HEADER < lowest)
        return false;
    int tries = 0;
    while (pthread_mutex_trylock(&lock.mutex) != 0)
        if (++tries == MOST_TRIES || usleep(1))
            return false;
    *found = (struct allocation){0};
    MAP_FOR_EACH (struct allocation, allocation, &history.live)
        if (allocation->kind == MEMORY_DEVICE &&
            (address - allocation->base < allocation->size ||
             (!found->size && allocation->base - address <= MALLOC_HEADER)))
            *found = *allocation;
    pthread_mutex_unlock(&lock.mutex);
    return found->size;
}
