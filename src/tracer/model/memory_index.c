#include "tracer/model/memory_index.h"

#include "base/peek.h"
#include "cuda/driver.h"
#include "trace/bearing.h"

static int by_base(const void *left, const void *right)
{
    const struct allocation *a = left, *b = right;
    return (a->base > b->base) - (a->base < b->base);
}

/* CUDA's own mappings of host and managed memory are shared or inaccessible. */
static bool add_if_ordinary(const struct mapping *mapping, void *index)
{
    if (mapping->permissions[0] == 'r' && mapping->permissions[3] == 'p')
        ARRAY_APPEND(&((struct memory_index *)index)->host,
                     (struct span){mapping->start, mapping->end});
    return false;
}

struct memory_index memory_index_make(void)
{
    struct memory_index index = {memory_copy_history()};
    struct allocation *list = index.history.allocations.items;
    size_t count = index.history.allocations.count;
    for (size_t i = 0; i < count; i++)
        list[i].base = list[i].kind == MEMORY_NULL ? 0 : list[i].base;
    if (count)
        qsort(list, count, sizeof *list, by_base);
    index.reach = alloc_zeroed((count + 1) * sizeof *index.reach);
    for (uint64_t i = 0, reach = 0; i < count; i++) {
        uint64_t end = list[i].base ? list[i].base + list[i].size : 0;
        index.reach[i] = reach = end > reach ? end : reach;
    }
    find_mapping(add_if_ordinary, &index);
    return index;
}

void memory_index_free(struct memory_index *index)
{
    ARRAY_FREE(&index->history.allocations);
    ARRAY_FREE(&index->host);
    free(index->reach);
}

static const struct allocation *later_of(const struct allocation *best,
                                         const struct allocation *other, uint64_t sequence)
{
    return other->allocated_after < sequence && (!best || other->serial > best->serial) ? other
                                                                                        : best;
}

static const struct allocation *latest_failure(const struct memory_index *index, uint64_t sequence)
{
    const struct allocation *found = NULL;
    FOR_EACH (allocation, &index->history.allocations) {
        if (allocation->base)
            break;
        found = allocation->kind == MEMORY_NULL ? later_of(found, allocation, sequence) : found;
    }
    return found;
}

static const struct allocation *latest_within(const struct memory_index *index, struct span span,
                                              uint64_t sequence, bool *is_live_now)
{
    const struct allocation *list = index->history.allocations.items, *found = NULL;
    size_t low = 0, high = index->history.allocations.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (list[middle].base < span.end)
            low = middle + 1;
        else
            high = middle;
    }
    while (low-- > 0 && index->reach[low] > span.start) {
        if (list[low].base + list[low].size > span.start) {
            found = later_of(found, &list[low], sequence);
            *is_live_now |= !list[low].freed_stack;
        }
    }
    return found;
}

static int by_holding(const void *address, const void *item)
{
    const struct span *span = item;
    return (*(const uint64_t *)address >= span->end) - (*(const uint64_t *)address < span->start);
}

/* Module globals, and memory from other processes or APIs, come without a call that is followed. */
static bool driver_knows(uint64_t address)
{
    CUpointer_attribute which = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    driver.cuPointerGetAttributes(1, &which, (void *[]){&type}, address);
    return type != 0;
}

static struct pointer_facts facts_of(const struct allocation *found, uint64_t address,
                                     uint64_t sequence)
{
    if (!found)
        return (struct pointer_facts){address};
    return (struct pointer_facts){.address = address,
                                  .base = found->base,
                                  .size = found->size,
                                  .kind = found->kind,
                                  .device = found->device,
                                  .allocated_stack = found->allocated_stack,
                                  .freed_stack =
                                      found->freed_after < sequence ? found->freed_stack : 0};
}

static struct pointer_facts describe_null(const struct memory_index *index, uint64_t address,
                                          uint64_t sequence)
{
    struct pointer_facts facts = facts_of(latest_failure(index, sequence), address, sequence);
    facts.kind = MEMORY_NULL;
    return facts;
}

static struct pointer_facts describe(const struct memory_index *index, uint64_t address,
                                     uint64_t size, uint64_t sequence)
{
    bool is_live_now = false;
    const struct allocation *found =
        latest_within(index, (struct span){address, address + size}, sequence, &is_live_now);
    struct pointer_facts facts = facts_of(found, address, sequence);
    const struct span *host =
        index->host.count
            ? bsearch(&address, index->host.items, index->host.count, sizeof *host, by_holding)
            : NULL;
    if (found ? !facts.freed_stack : !host)
        return facts;
    if (index->history.has_gaps || (!is_live_now && driver_knows(address)))
        return (struct pointer_facts){address};

    /* Both can hold, since malloc may take over a range that the driver has given back. */
    if (host)
        facts.kind = MEMORY_PAGEABLE;
    if (!found) {
        facts.base = host->start;
        facts.size = host->end - host->start;
    }
    return facts;
}

struct pointer_facts memory_describe(const struct memory_index *index, uint64_t address,
                                     uint64_t sequence)
{
    return address ? describe(index, address, 1, sequence) : describe_null(index, 0, sequence);
}

struct pointer_facts memory_describe_access(const struct memory_index *index, uint64_t address,
                                            uint64_t size, uint64_t sequence)
{
    struct pointer_facts facts = describe(index, address, size, sequence);
    return facts.kind == MEMORY_UNKNOWN && address_is_near_null(address)
               ? describe_null(index, address, sequence)
               : facts;
}
