#include "shim/arguments.h"

#include "shim/memory.h"
#include "shim/recorder.h"

#include <string.h>

/* The driver queues about a thousand launches a stream before it makes the host wait. */
enum {
    LAUNCHES_KEPT = 8192
};

struct kept_arguments {
    uint64_t sequence;
    uint32_t count;
    struct {
        uint64_t bits; /* of an argument of up to 8 bytes */
        uint64_t size;
    } values[MOST_PARAMETERS];
};

static struct kept_arguments kept[LAUNCHES_KEPT];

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

void arguments_keep(uint64_t sequence, const struct known_kernel *kernel,
                    const struct request *launch)
{
    struct kept_arguments *slot = &kept[sequence % LAUNCHES_KEPT];
    struct packed_arguments packed = unpack(launch->parameters ? NULL : launch->extra);
    slot->sequence = sequence;
    for (slot->count = 0; slot->count < kernel->parameter_count; slot->count++) {
        struct parameter parameter = kernel->parameters[slot->count];
        const void *value = launch->parameters ? launch->parameters[slot->count] : NULL;
        if (packed.bytes && (size_t)parameter.offset + parameter.size <= packed.size)
            value = packed.bytes + parameter.offset;
        if (!value)
            return;
        uint64_t bits = 0;
        /* A struct is shown by its size alone. */
        if (parameter.size <= sizeof bits)
            memcpy(&bits, value, parameter.size);
        slot->values[slot->count].bits = bits;
        slot->values[slot->count].size = parameter.size;
    }
}

void arguments_record(uint64_t sequence)
{
    const struct kept_arguments *slot = &kept[sequence % LAUNCHES_KEPT];
    for (uint32_t i = 0; slot->sequence == sequence && i < slot->count; i++) {
        struct argument_event event = {EVENT_HEAD(EVENT_ARGUMENT, argument_event),
                                       i,
                                       sequence,
                                       slot->values[i].size,
                                       {.address = slot->values[i].bits}};
        if (event.size == sizeof(uintptr_t))
            event.value = memory_describe(event.value.address, sequence);
        record(&event.head);
    }
}
