/* The arguments of recent launches. They can be users' data, so they stay in memory unless their
 * launch becomes a suspect. Needs the lock. */
#pragma once

#include "tracer/model/kernels.h"

/* Only for a launch that the driver has accepted, and so has read the same addresses. */
void arguments_keep(uint64_t sequence, const struct known_kernel *kernel,
                    const struct details *launch);

/* Does nothing if they are no longer kept. It lets go of the lock meanwhile. */
void arguments_record(uint64_t sequence);
