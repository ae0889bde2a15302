#include "tracer/model/arguments.h"

#include "base/alloc.h"

#include <stdlib.h>
#include <string.h>

/* The driver queues about a thousand launches a stream before it makes the host wait. */
enum {
    MOST_KEPT_BYTES = 8 << 20,
    ROOM_KEPT_WHEN_IDLE = 2048
};

struct packed_arguments {
    const char *bytes;
    size_t size;
};

static struct packed_arguments unpack(void **extra)
{
    struct packed_arguments packed = {0};
    for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            packed.bytes = extra[1];
        else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[1])
            packed.size = *(const size_t *)extra[1];
        else
            break;
    }
    return packed;
}

static size_t size_for(const struct known_kernel *kernel)
{
    size_t words = (kernel->parameter_bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    return sizeof(struct arguments) + words * sizeof(uint64_t);
}

struct arguments *arguments_after(const struct argument_list *list, const struct arguments *last)
{
    size_t next =
        last ? (size_t)((const char *)last - list->bytes) + size_for(last->kernel) : list->first;
    return next < list->size ? (struct arguments *)(list->bytes + next) : NULL;
}

static struct arguments *append(struct argument_list *list, size_t size)
{
    if (list->size + size > list->capacity) {
        list->bytes = alloc_resized(list->bytes, 2 * list->size + size);
        list->capacity = 2 * list->size + size;
    }
    list->size += size;
    return (struct arguments *)(list->bytes + list->size - size);
}

struct arguments *arguments_copy(struct argument_list *list, const struct arguments *arguments)
{
    return memcpy(append(list, size_for(arguments->kernel)), arguments,
                  size_for(arguments->kernel));
}

void arguments_free(struct argument_list *list)
{
    free(list->bytes);
    *list = (struct argument_list){0};
}

static void drop_through(struct argument_list *list, uint64_t sequence, size_t most_left)
{
    for (const struct arguments *oldest;
         (oldest = arguments_after(list, NULL)) &&
         (oldest->sequence <= sequence || list->size - list->first > most_left);)
        list->first += size_for(oldest->kernel);
    if (list->first <= list->size / 4)
        return;
    list->size -= list->first;
    memmove(list->bytes, list->bytes + list->first, list->size);
    list->first = 0;
    if (!list->size && list->capacity > ROOM_KEPT_WHEN_IDLE)
        arguments_free(list);
}

void arguments_drop_through(struct argument_list *list, uint64_t sequence)
{
    drop_through(list, sequence, SIZE_MAX);
}

/* Constant sizes spare a call for the usual ones. */
static void copy_value(char *place, const void *value, size_t size)
{
    if (size == sizeof(uint64_t))
        memcpy(place, value, sizeof(uint64_t));
    else if (size == sizeof(uint32_t))
        memcpy(place, value, sizeof(uint32_t));
    else
        memcpy(place, value, size);
}

void arguments_keep(struct argument_list *list, uint64_t sequence,
                    const struct known_kernel *kernel, const struct details *launch)
{
    if (!kernel->parameter_count)
        return;
    if (list->size > MOST_KEPT_BYTES)
        drop_through(list, 0, MOST_KEPT_BYTES / 2);
    struct packed_arguments packed = unpack(launch->parameters ? NULL : launch->extra);
    struct arguments *kept = append(list, size_for(kernel));
    *kept = (struct arguments){sequence, kernel};
    for (; kept->count < kernel->parameter_count; kept->count++) {
        struct parameter parameter = kernel->parameters[kept->count];
        const void *value = launch->parameters ? launch->parameters[kept->count] : NULL;
        if (packed.bytes && (size_t)parameter.offset + parameter.size <= packed.size)
            value = packed.bytes + parameter.offset;
        if (!value)
            break;
        copy_value((char *)kept->words + parameter.offset, value, parameter.size);
    }
}
