#include "tracer/model/arguments.h"

#include <string.h>

/* The driver queues about a thousand launches a stream before it makes the host wait. */
enum {
    MOST_KEPT = 65536,
    ROOM_KEPT_WHEN_IDLE = 64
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

/* A struct is shown by its size alone. Constant sizes spare a call for the usual ones. */
static uint64_t bits_of(const void *value, size_t size)
{
    uint64_t bits = 0;
    uint32_t half;
    if (size == sizeof bits)
        memcpy(&bits, value, sizeof bits);
    else if (size == sizeof half)
        bits = *(uint32_t *)memcpy(&half, value, sizeof half);
    else if (size < sizeof bits)
        memcpy(&bits, value, size);
    return bits;
}

void arguments_drop_through(struct kept_arguments *kept, uint64_t sequence)
{
    while (kept->first < kept->list.count && kept->list.items[kept->first].sequence <= sequence)
        kept->first++;
    if (kept->first <= kept->list.count / 4)
        return;
    ARRAY_DROP_FIRST(&kept->list, kept->first);
    kept->first = 0;
    if (!kept->list.count && kept->list.capacity > ROOM_KEPT_WHEN_IDLE)
        ARRAY_FREE(&kept->list);
}

void arguments_keep(struct kept_arguments *kept, uint64_t sequence,
                    const struct known_kernel *kernel, const struct details *launch)
{
    if (kept->list.count + MOST_PARAMETERS > MOST_KEPT)
        arguments_drop_through(kept, kept->list.items[MOST_KEPT / 2].sequence);
    struct packed_arguments packed = unpack(launch->parameters ? NULL : launch->extra);
    for (uint32_t i = 0; i < kernel->parameter_count; i++) {
        struct parameter parameter = kernel->parameters[i];
        const void *value = launch->parameters ? launch->parameters[i] : NULL;
        if (packed.bytes && (size_t)parameter.offset + parameter.size <= packed.size)
            value = packed.bytes + parameter.offset;
        if (!value)
            break;
        ARRAY_APPEND(&kept->list, (struct kept_argument){sequence, bits_of(value, parameter.size),
                                                         i, parameter.size});
    }
}
