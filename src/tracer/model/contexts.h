/* The program's CUDA contexts. */
#pragma once

#include "trace/printf_figures.h"
#include "tracer/model/event_markers.h"
#include "tracer/model/markers.h"

/* It belongs to printf_buffer.c. */
struct printf_watch {
    struct printf_position position;
    uintptr_t counters; /* 0 if not found */
    bool was_sought;
    /* In bytes ever written. */
    int64_t surely_printed_through, printed_through, at_drain_start;
};

/* It belongs to the tracer's thread. */
struct progress_watch {
    uint64_t advances_seen, quiet_since;
    uint64_t advances_at_last_look, last_advance_time;
    bool hang_reported;
};

/* A context's record is never freed, and its first members never change. */
struct context {
    CUcontext handle;
    uint32_t id;
    CUdevice device;
    CUfunction graph_marker;
    bool has_markers;
    struct context *older;

    struct marker_memory markers;
    struct event_pool events;
    struct printf_watch printf;
    struct progress_watch watch;

    _Atomic bool dead, destroyed;
    _Atomic int foreseen_error; /* which the tracer's thread has seen, and no call of the program's
                                   has yet */
    _Atomic uint32_t destroyer; /* the thread whose call is destroying it */
    _Atomic uint64_t stack_limit, heap_limit;
    struct stream *_Atomic default_stream;
    _Atomic CUstream own_stream; /* for the checks' fills and reads; null until it is needed */
    _Atomic bool blocking_stream_marked; /* since the default stream's last work */
    _Atomic uint64_t waits;              /* counts those that hold all its streams */
    _Atomic uint64_t newest_marker_seen, advances;
    _Atomic uint64_t orphaned_launches; /* of streams that are gone, and that no sync has counted */
};

/* Null before the first. */
struct context *newest_context(void);

/* Every context so far. */
#define FOR_EACH_CONTEXT(name)                                                                     \
    for (struct context *name = newest_context(); name; name = name->older)

bool contexts_are_several(void);

/* Null if it is not known, or destroyed. */
struct context *context_find(CUcontext handle);

/* One thread at a time. */
void context_add(struct context *context);

/* The thread is the one whose call does it, or 0. */
void context_note_destroyed(CUcontext handle, uint32_t thread);

/* Whether a fault has been recorded. */
bool contexts_have_faulted(void);
void contexts_note_fault(void);

/* A green context has no record: its streams belong to its device's primary context, which the
 * first of these returns for it. */
CUcontext context_around(CUcontext handle);
void context_note_green(CUcontext green, CUcontext primary);

/* Null unless the thread's current context is a green one inside this one. It takes no lock. */
CUcontext context_current_green(CUcontext reported);
