/* The program's CUDA contexts. */
#pragma once

#include "base/array.h"
#include "tracer/model/call.h"
#include "tracer/model/markers.h"
#include "tracer/model/printf_buffer.h"

/* A context's record is never freed. Its members need the lock, but for the first four. */
struct context {
    CUcontext handle;
    uint32_t id;
    CUdevice device;
    _Atomic bool dead;

    bool destroyed;
    int foreseen_error; /* which the watcher has seen, and no call of the program's has yet */
    uint32_t destroyer; /* the thread whose call is destroying it */
    uint64_t stack_limit;
    struct marker_memory markers;
    CUfunction graph_marker;
    struct printf_watch printf;

    struct stream *default_stream;
    bool blocking_stream_marked; /* since the default stream's last work */
    uint64_t waits;              /* counts those that hold all its streams */
    uint64_t newest_marker_seen;
    uint64_t orphaned_launches; /* of streams that are gone, and that no sync has counted */

    uint64_t advances, advances_seen, quiet_since; /* for finding hangs */
    uint64_t advances_at_last_look, last_advance_time;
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

/* These need the lock. A green context has no record: its streams belong to its device's primary
 * context, which the first of these returns for it. */
CUcontext context_around(CUcontext handle);
void context_note_green(CUcontext green, CUcontext primary);

/* Null unless the thread's current context is a green one inside this one. It takes no lock. */
CUcontext context_current_green(CUcontext reported);

/* From the resource callback. */
void context_destroyed(CUcontext handle);

extern const struct handlers SET_LIMIT, ENABLE_PEER_ACCESS;
