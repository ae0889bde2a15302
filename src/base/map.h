/* A hash map from byte strings to values that it stores itself. A zeroed map is empty.
 * Values never move, and iteration follows the order of insertion. */
#pragma once

#include <stddef.h>

struct map {
    struct map_entry *entries;
};

void *map_find(const struct map *map, const void *key, size_t key_size);

/* Returns the key's value, which starts out zeroed when the key is new. */
__attribute__((returns_nonnull)) void *map_insert(struct map *map, const void *key, size_t key_size,
                                                  size_t value_size);

/* Takes a value that the map returned. */
void map_remove(struct map *map, void *value);
void map_clear(struct map *map);
size_t map_count(const struct map *map);
void *map_first(const struct map *map);
void *map_next(const void *value);

/* For keys of a fixed size. A struct used as a key must have no padding. */
#define MAP_FIND(map, key) map_find(map, &(key), sizeof(__typeof__(key)))
#define MAP_INSERT(map, key, type)                                                                 \
    ((type *)map_insert(map, &(key), sizeof(__typeof__(key)), sizeof(type)))

/* The body may remove the current value. */
#define MAP_FOR_EACH(type, value, map)                                                             \
    for (type *value = map_first(map), *value##_next;                                              \
         value && (value##_next = map_next(value), 1); value = value##_next)
