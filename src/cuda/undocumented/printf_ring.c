/* The buffer is a ring of 256-byte records in pinned host memory. Two 64-bit counters start at its
 * capacity and grow by every record, overwritten or not. They lie at the start of a shared 2 MiB
 * mapping of /dev/zero. All of this is undocumented, and was observed with driver 580. */
#include "cuda/undocumented/printf_ring.h"

#include "base/peek.h"
#include "trace/printf_figures.h"

#include <string.h>

enum {
    COUNTER_MAPPING_SIZE = 2 << 20
};

/* A terabyte of output would take days to print. */
#define MOST_EVER_WRITTEN (UINT64_C(1) << 40)

struct ring_reading printf_ring_read(uintptr_t counters, uint64_t capacity)
{
    uint64_t values[2];
    if (!counters || !peek(values, counters, sizeof values))
        return (struct ring_reading){UNKNOWN, UNKNOWN};
    uint64_t a = values[0] - capacity, b = values[1] - capacity;
    if (a > MOST_EVER_WRITTEN || b > MOST_EVER_WRITTEN || a % PRINTF_RECORD_SIZE ||
        b % PRINTF_RECORD_SIZE)
        return (struct ring_reading){UNKNOWN, UNKNOWN};
    return (struct ring_reading){(int64_t)(a < b ? a : b), (int64_t)(a < b ? b : a)};
}

struct search {
    uint64_t capacity;
    bool (*is_taken)(uintptr_t counters);
    uintptr_t found;
    size_t candidates;
};

static bool consider(const struct mapping *mapping, void *data)
{
    struct search *search = data;
    if (mapping->end - mapping->start == COUNTER_MAPPING_SIZE &&
        strcmp(mapping->permissions, "rw-s") == 0 && strstr(mapping->rest, "/dev/zero") &&
        !search->is_taken(mapping->start) &&
        printf_ring_read(mapping->start, search->capacity).low != UNKNOWN) {
        search->found = mapping->start;
        search->candidates++;
    }
    return false;
}

/* The program's own pinned memory could look the same, and then neither is trusted. */
uintptr_t printf_ring_find(uint64_t capacity, bool (*is_taken)(uintptr_t counters))
{
    struct search search = {capacity, is_taken};
    find_mapping(consider, &search);
    return search.candidates == 1 ? search.found : 0;
}
