/* The program's CUDA contexts. */
#pragma once

#include "base/array.h"
#include "shim/call.h"
#include "shim/markers.h"
#include "shim/printf_buffer.h"

/* A context's record is never freed. Its members need the lock, but for the first four. */
struct context {
    CUcontext handle;
    uint32_t id;
    CUdevice device;
    _Atomic bool dead;

    bool destroyed;
    uint64_t stack_limit;
    struct marker_memory markers;
    struct printf_watch printf;

    struct stream *default_stream;
    bool blocking_stream_marked; /* since the default stream's last work */
    uint64_t last_work;          /* a sequence number */
    uint64_t waited_through;     /* likewise, by a wait for the whole context */
    uint64_t orphaned_launches;  /* of streams that are gone, and that no sync has counted */

    uint64_t advances, advances_seen, quiet_since; /* for finding hangs */
    bool hang_reported;
};

/* Every context so far. Needs the lock. */
extern struct context_list {
    ARRAY(struct context *) all;
} contexts;

/* Needs the lock. Null if it is not known, or destroyed. */
struct context *context_find(CUcontext handle);

/* Sets the context up on first use, which calls CUDA. Null for a null handle. */
struct context *context_for(CUcontext handle);

/* From the resource callback. */
void context_destroyed(CUcontext handle);

extern const struct handlers SET_LIMIT, RETAIN_PRIMARY, RELEASE_PRIMARY, RESET_PRIMARY,
    DESTROY_CONTEXT;
