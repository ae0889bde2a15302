/* Growable typed arrays. A zeroed one is empty. Appending moves the items. */
#pragma once

#include "base/alloc.h"

#include <stdlib.h>
#include <string.h>

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

static inline void *array_make_room(void *items, size_t count, size_t *capacity, size_t item_size)
{
    if (items && count < *capacity)
        return items;
    size_t larger = count ? 2 * count : 4;
    items = alloc_resized(items, larger * item_size);
    *capacity = larger;
    return items;
}

#define ARRAY_MAKE_ROOM(array)                                                                     \
    ((array)->items = array_make_room((array)->items, (array)->count, &(array)->capacity,          \
                                      sizeof(__typeof__(*(array)->items))))

#define ARRAY_APPEND(array, ...)                                                                   \
    (ARRAY_MAKE_ROOM(array), (array)->items[(array)->count] = (__VA_ARGS__), (void)(array)->count++)

/* Appends the filler until the array is at least this long. */
#define ARRAY_PAD(array, length, ...)                                                              \
    while ((array)->count < (length))                                                              \
    ARRAY_APPEND(array, __VA_ARGS__)

/* Gives a new last item, which holds nothing yet. */
#define ARRAY_EXTEND(array) (ARRAY_MAKE_ROOM(array), &(array)->items[(array)->count++])

static inline void array_drop_first(void *items, size_t *count, size_t dropped, size_t item_size)
{
    *count -= dropped;
    if (dropped)
        memmove(items, (char *)items + dropped * item_size, *count * item_size);
}

#define ARRAY_DROP_FIRST(array, dropped)                                                           \
    array_drop_first((array)->items, &(array)->count, dropped, sizeof(__typeof__(*(array)->items)))

#define ARRAY_FREE(array)                                                                          \
    (free((void *)(array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

#define ARRAY_LAST(array) (&(array)->items[(array)->count - 1])

#define FOR_EACH(item, array)                                                                      \
    for (__typeof__(*(array)->items) *item = (array)->items;                                       \
         item && item < (array)->items + (array)->count; item++)

#define COUNT_OF(fixed_array) (sizeof(fixed_array) / sizeof(__typeof__((fixed_array)[0])))
