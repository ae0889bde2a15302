/* The memory that check=memory hands out in the place of the program's own allocation. These call
 * CUDA, in the current context. */
#pragma once

#include "tracer/model/contexts.h"
#include "tracer/model/memory.h"

enum {
    GPU_PAGE = 2 << 20,
    FULL_ALIGNMENT = 512
};

enum backing_kind {
    BACKING_NONE,    /* the program has what CUDA gave it */
    BACKING_GUARDED, /* a mapping with unmapped space on both sides */
    BACKING_PADDED,  /* a larger allocation of the kind that the program asked for */
};

struct backing {
    enum backing_kind kind;
    struct span memory;
    struct span reach; /* with the unmapped or unused space */
    uint64_t peers;    /* a bit for each other device that has been let in */
    bool holds_addresses;
};

static inline uint64_t span_size(struct span span)
{
    return span.end - span.start;
}

static inline uint64_t round_up(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* Both sizes are whole pages. The last `in_host` bytes lie in host memory. */
CUresult backing_map(struct backing *backing, CUdevice device, uint64_t size, uint64_t in_host);

/* The addresses stay reserved until the second. */
void backing_unmap(const struct backing *backing);
void backing_give_up_addresses(const struct backing *backing);

void backing_let_in(struct backing *backing, uint64_t peers);

/* By the same kind of call as the program's. */
CUresult backing_allocate(struct backing *backing, const struct details *request, uint64_t size);

/* Likewise, in pages that it shares with no other allocation. */
CUresult backing_allocate_apart(struct backing *backing, CUdevice device,
                                const struct details *request, uint64_t size);

/* Keeps the driver from handing out the addresses of one of those again, once it has been freed. */
void backing_hold_addresses(struct backing *backing);

/* The stream that the tracer fills and reads memory on. Null if there can be none. */
CUstream own_stream_of(struct context *context);
