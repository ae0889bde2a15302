#include "base/id_table.h"

#include "base/alloc.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    FIRST_CAPACITY = 16,
    MOST_CACHED = 12000
};

struct id_slot {
    uint64_t low; /* odd; 0 in an empty slot */
    uint32_t high, id;
};

struct digest digest_of(const void *bytes, size_t size)
{
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    return (struct digest){hash.low64, hash.high64};
}

static struct id_slot *slot_for(const struct id_table *table, uint64_t low, uint32_t high)
{
    for (size_t i = low >> 1;; i++) {
        struct id_slot *slot = &table->slots[i & (table->capacity - 1)];
        if (!slot->low || (slot->low == low && slot->high == high))
            return slot;
    }
}

static void grow(struct id_table *table)
{
    struct id_table old = *table;
    size_t capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    table->slots = alloc_zeroed(capacity * sizeof *table->slots);
    table->capacity = capacity;
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].low)
            *slot_for(table, old.slots[i].low, old.slots[i].high) = old.slots[i];
    free(old.slots);
}

uint32_t *id_table_insert(struct id_table *table, struct digest key)
{
    if (table->count >= table->capacity / 4 * 3)
        grow(table);
    struct id_slot *slot = slot_for(table, key.low | 1, (uint32_t)key.high);
    if (!slot->low) {
        *slot = (struct id_slot){key.low | 1, (uint32_t)key.high, 0};
        table->count++;
    }
    return &slot->id;
}

uint32_t *id_cache_insert(struct id_table *table, struct digest key)
{
    if (table->count >= MOST_CACHED)
        id_table_clear(table);
    return id_table_insert(table, key);
}

void id_table_clear(struct id_table *table)
{
    free(table->slots);
    *table = (struct id_table){0};
}
