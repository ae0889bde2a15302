/* From long keys to ids, in 16 bytes a key. It keeps 95 bits of a key's hash and not the key, so
 * among a billion keys the odds that any two are confused are below 1 in 10 billion. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct digest {
    uint64_t low, high;
};

struct digest digest_of(const void *bytes, size_t size);

/* A zeroed table is empty. */
struct id_table {
    struct id_slot *slots;
    size_t count, capacity;
};

/* The key's id, which the caller sets if it is 0. The result lasts until the next call. */
__attribute__((returns_nonnull)) uint32_t *id_table_insert(struct id_table *table,
                                                           struct digest key);

/* Likewise, for a cache: a table that has grown large is emptied first. */
__attribute__((returns_nonnull)) uint32_t *id_cache_insert(struct id_table *table,
                                                           struct digest key);

void id_table_clear(struct id_table *table);
