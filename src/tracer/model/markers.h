/* Written markers: after each piece of work, its stream writes that work's sequence number to
 * pinned host memory. The memory is the tracer's own, so it can be read after the context has died.
 */
#pragma once

#include "base/array.h"

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

struct marker_slot {
    volatile uint32_t *host; /* null for no slot */
    CUdeviceptr device;
};

struct marker_memory {
    struct marker_slot first;
    size_t size, used; /* in slots */
    ARRAY(struct marker_slot) spare;
};

/* The context must be current and idle: registering memory may wait for its kernels. */
bool markers_map(struct marker_memory *memory);

/* Only once the context is gone. */
void markers_unmap(struct marker_memory *memory);

/* Consecutive slots that hold 0, or no slot if there are not that many. */
struct marker_slot markers_take(struct marker_memory *memory, size_t count);

/* Takes back one slot that the GPU will not write again. */
void markers_return(struct marker_memory *memory, struct marker_slot slot);

/* The caller frees the slots' values. Null once the memory is gone. */
uint32_t *markers_copy(const struct marker_memory *memory, struct marker_slot slots, size_t count);

/* Only the first cause is told. */
void markers_are_missing(const char *cause);
