/* One CUDA call, as the tracer's handlers see it. */
#pragma once

#include "trace/events.h"

#include <cuda.h>
#include <stdbool.h>

#define DIM(from, name) ((struct dim){(from)->name##X, (from)->name##Y, (from)->name##Z})

enum waiting {
    NEVER_WAITS,
    MAY_WAIT,
    WAITS
};

/* Handles of the tracer's own, for work that is on none of the context's streams in particular. */
#define ANY_STREAM ((CUstream)UINTPTR_MAX)
#define EVERY_STREAM ((CUstream)(UINTPTR_MAX - 1))

enum allocator {
    ALLOCATOR_PLAIN, /* of device, managed or pinned memory */
    ALLOCATOR_PITCHED,
    ALLOCATOR_POOL,
    ALLOCATOR_MAPPING,
    ALLOCATOR_REGISTRATION
};

/* Pools and virtual memory belong to a device, which need not be the current one. */
static inline bool allocator_outlives_context(enum allocator allocator)
{
    return allocator == ALLOCATOR_POOL || allocator == ALLOCATOR_MAPPING;
}

/* The arguments that matter, whichever of an API's many forms they came in. Members that do not
 * apply stay zero. */
struct details {
    uint32_t work;   /* enum work_kind */
    uint32_t flags;  /* enum site_flag, or those of a new stream, graph or allocation */
    uint32_t family; /* enum api_family, where the arguments refine it */
    enum waiting waiting;
    CUstream stream;   /* never null: the default streams have their explicit handles */
    void *handle;      /* the function, kernel, event, context, pool or executable graph */
    CUevent events[2]; /* that the call records or waits for */
    CUgreenCtx green;

    struct dim grid, block, cluster;
    void **parameters, **extra;
    const char *name;

    bool has_pointers;
    uintptr_t destination, source;
    uint64_t amount;    /* bytes, dynamic shared memory, or the value being set */
    uint32_t direction; /* enum copy_direction */
    uint32_t memory;    /* enum memory_kind */
    CUdevice device;
    enum allocator allocator;

    CUgraph graph;
    CUgraphExec executable; /* whose node is changed */
    CUgraphNode node;
    CUgraphNode *error_nodes[2];
    const CUDA_CONDITIONAL_NODE_PARAMS *conditional;
    const CUDA_LAUNCH_PARAMS *launches;
    unsigned launch_count;
};

struct cuda_call {
    const struct traced_api *api;
    const void *parameters;
    CUcontext context;
    CUcontext green;    /* the current context, if it is a green one inside `context` */
    const char *symbol; /* may point anywhere */
    bool succeeded;     /* false on entry, when results are not to be read */
    bool has_returned;
    int error;
    struct details details;
};

struct thread;

typedef void decoder(const struct cuda_call *call, struct details *details);
typedef void handler(struct thread *thread, const struct cuda_call *call);

/* Each may be null. */
struct handlers {
    handler *enter, *exit;
    handler *after_tracing; /* takes the place of both once the tracer has stopped; has no thread */
};

struct traced_api {
    const char *name; /* as people know it: "cuMemcpyHtoD" for cuMemcpyHtoD_v2_ptds */
    const struct handlers *handlers;
    decoder *decode;
    int stream_offset;  /* in the parameters; negative for none */
    int last_parameter; /* of the parameters, for calls about a graph node */
    uint32_t family;    /* enum api_family */
    bool is_runtime;
    bool per_thread; /* stream 0 means the per-thread stream */
    bool reads_error;
    bool uses_gpu; /* rather than asking about it, or cleaning up */
    bool is_followed;
    bool is_new;    /* newer than this build */
    bool is_opaque; /* its effect is not known */
};
