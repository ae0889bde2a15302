/* The arguments of a stream's unfinished launches. They can be users' data, so they stay in memory
 * unless their launch becomes a suspect. */
#pragma once

#include "base/array.h"
#include "tracer/model/kernels.h"

struct kept_argument {
    uint64_t sequence;
    uint64_t bits; /* of an argument of up to 8 bytes */
    uint32_t index, size;
};

/* In the order of their launches, from `first` on. A zeroed one is empty. */
struct kept_arguments {
    ARRAY(struct kept_argument) list;
    size_t first;
};

/* Only for a launch that the driver has accepted, and so has read the same addresses. */
void arguments_keep(struct kept_arguments *kept, uint64_t sequence,
                    const struct known_kernel *kernel, const struct details *launch);
void arguments_drop_through(struct kept_arguments *kept, uint64_t sequence);
