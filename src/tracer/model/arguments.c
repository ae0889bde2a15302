#include "tracer/model/arguments.h"

#include "tracer/journal/definitions.h"
#include "tracer/model/memory.h"

#include <string.h>

/* The driver queues about a thousand launches a stream before it makes the host wait. */
enum {
    LAUNCHES_KEPT = 8192,
    VALUES_KEPT = 65536
};

struct kept_launch {
    uint64_t sequence;
    uint64_t first, count; /* of its values */
};

struct kept_value {
    uint64_t bits; /* of an argument of up to 8 bytes */
    uint64_t size;
};

/* Both are rings. */
static struct kept_launch launches[LAUNCHES_KEPT];
static struct kept_value values[VALUES_KEPT];
static uint64_t value_count;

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

void arguments_keep(uint64_t sequence, const struct known_kernel *kernel,
                    const struct details *launch)
{
    struct packed_arguments packed = unpack(launch->parameters ? NULL : launch->extra);
    uint64_t first = value_count;
    for (uint32_t i = 0; i < kernel->parameter_count; i++) {
        struct parameter parameter = kernel->parameters[i];
        const void *value = launch->parameters ? launch->parameters[i] : NULL;
        if (packed.bytes && (size_t)parameter.offset + parameter.size <= packed.size)
            value = packed.bytes + parameter.offset;
        if (!value)
            break;
        values[value_count++ % VALUES_KEPT] =
            (struct kept_value){bits_of(value, parameter.size), parameter.size};
    }
    launches[sequence % LAUNCHES_KEPT] = (struct kept_launch){sequence, first, value_count - first};
}

void arguments_record(uint64_t sequence)
{
    struct kept_launch launch = launches[sequence % LAUNCHES_KEPT];
    if (launch.sequence != sequence)
        return;
    for (uint32_t i = 0; i < launch.count && value_count - launch.first <= VALUES_KEPT; i++) {
        struct kept_value value = values[(launch.first + i) % VALUES_KEPT];
        struct argument_event event = {EVENT_HEAD(EVENT_ARGUMENT, argument_event),
                                       i,
                                       sequence,
                                       value.size,
                                       {.address = value.bits}};
        if (event.size == sizeof(uintptr_t))
            event.value = memory_describe(event.value.address, sequence);
        record(&event.head);
    }
}
