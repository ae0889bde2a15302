#include "trace/bearing.h"

enum {
    /* Allocations share blocks of 2 MiB, and an overrun goes unnoticed until it has left them. */
    NEAR_BYTES = 4 << 20,
    NEAR_NULL_BYTES = 64 << 20,
    LARGEST_ELEMENT = 16,
    SMALL_INDEX = 1 << 20
};

#define INDEXES (UINT64_C(1) << 32)

static uint64_t distance_between(uint64_t a, uint64_t b)
{
    return a - b < b - a ? a - b : b - a;
}

bool address_is_near_null(uint64_t address)
{
    return distance_between(address, 0) < NEAR_NULL_BYTES;
}

/* Any host pointer is within an index's reach of much device memory, and null is of none. */
bool stray_pointer_reaches(const struct access_event *access, const struct pointer_facts *pointer)
{
    return access->space == SPACE_GLOBAL &&
           distance_between(access->memory.address, pointer->address) <=
               (pointer->address ? NEAR_BYTES : INDEXES * LARGEST_ELEMENT);
}

static bool overlaps(uint64_t address, uint64_t size, const struct pointer_facts *memory)
{
    return address - memory->base < memory->size || memory->base - address < size;
}

static enum relation wrap_by(const struct access_event *access, const struct pointer_facts *pointer,
                             uint64_t element)
{
    uint64_t address = access->memory.address, wrap = INDEXES * element;
    if (pointer->address - address <= wrap / 2 + access->granularity &&
        overlaps(address + wrap, access->granularity, pointer))
        return RELATION_OVERFLOW;
    uint64_t shortfall = pointer->address + wrap - address;
    return shortfall && shortfall <= SMALL_INDEX * element ? RELATION_NEGATIVE : RELATION_NONE;
}

static struct bearing outside(const struct access_event *access,
                              const struct pointer_facts *pointer, unsigned element)
{
    uint64_t address = access->memory.address;
    struct bearing bearing = {RELATION_FAR, .is_before = address < pointer->base};
    bearing.distance = bearing.is_before ? pointer->base - address - (access->granularity - 1)
                                         : address - pointer->base - pointer->size;
    for (unsigned size = element ? element : 1; size <= (element ? element : LARGEST_ELEMENT);
         size *= 2) {
        enum relation wrap = wrap_by(access, pointer, size);
        if (wrap && bearing.distance > NEAR_BYTES)
            return (struct bearing){wrap, bearing.distance, bearing.is_before, size};
    }
    if (bearing.distance <= NEAR_BYTES + pointer->size)
        bearing.relation = RELATION_NEAR;
    else if (bearing.distance > INDEXES * LARGEST_ELEMENT)
        bearing.relation = RELATION_NONE;
    return bearing;
}

struct bearing bearing_of(const struct access_event *access, const struct pointer_facts *pointer,
                          unsigned element)
{
    uint64_t address = access->memory.address, last = address + access->granularity - 1;
    struct bearing none = {0};
    struct bearing into = {RELATION_INTO, distance_between(address, pointer->address)};
    if (access->space != SPACE_GLOBAL || pointer->kind == MEMORY_UNKNOWN)
        return none;
    if (pointer->kind == MEMORY_NULL)
        return access->memory.kind == MEMORY_NULL ? into : none;
    bool is_inside = overlaps(address, access->granularity, pointer);
    /* A host mapping holds many objects, and those below the pointer are others. */
    if (pointer->kind == MEMORY_PAGEABLE)
        return is_inside && last >= pointer->address ? into : none;
    if (is_inside)
        return into;
    return access->memory.kind == MEMORY_NULL || pointer->freed_stack
               ? none
               : outside(access, pointer, element);
}

bool bearing_says_more(struct bearing a, struct bearing b)
{
    return a.relation != b.relation ? a.relation > b.relation : a.distance < b.distance;
}
