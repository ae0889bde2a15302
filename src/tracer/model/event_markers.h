/* Markers that are CUDA events. Recording one queues nothing on the GPU: it only notes how the
 * driver will know that the work before it is over. */
#pragma once

#include "base/array.h"

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

/* A context's unused events. They end with the context. */
struct event_pool {
    ARRAY(CUevent) spare;
};

/* For a context that is alive. It may call CUDA. */
CUresult event_pool_take(struct event_pool *pool, CUcontext context, CUevent *event);

/* Only once the context is gone. */
void event_pool_forget(struct event_pool *pool);

struct event_marker {
    CUevent event;
    uint64_t sequence;
};

/* One stream's, oldest first. A zeroed one is empty. */
struct event_markers {
    ARRAY(struct event_marker) list;
    size_t first, first_pending; /* between these lie the ones that have been reached */
};

static inline size_t event_markers_pending(const struct event_markers *markers)
{
    return markers->list.count - markers->first_pending;
}

static inline size_t event_markers_reached(const struct event_markers *markers)
{
    return markers->first_pending - markers->first;
}

void event_markers_add(struct event_markers *markers, struct event_marker marker);
void event_markers_reach(struct event_markers *markers, uint64_t sequence);

/* The event of an old marker, or null. A few stay, for a reading of the driver's memory to be
 * tested against. */
CUevent event_markers_reuse(struct event_markers *markers);

/* The pending marker that halves those below the sequence number; its event is null for none. */
struct event_marker event_markers_middle(const struct event_markers *markers, uint64_t below);

/* Gives the pool all that could be reused. */
void event_markers_trim(struct event_markers *markers, struct event_pool *pool);

/* Gives the pool those that have been reached, unless it is null, and forgets the rest. */
void event_markers_free(struct event_markers *markers, struct event_pool *pool);
