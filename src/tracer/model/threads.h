/* What the tracer keeps for each thread of the program. */
#pragma once

#include "tracer/model/call.h"
#include "tracer/model/recent_launches.h"
#include "tracer/model/streams.h"
#include "tracer/stacks/ranges.h"
#include "tracer/stacks/stacks.h"

#include <time.h>

/* The default streams' handles mean another stream in each context, or thread. */
struct stream_key {
    CUstream handle;
    CUcontext context;
    uint64_t thread;
};

struct stream_cache {
    uint64_t generation;
    struct map by_handle;
    struct stream_key last_key;
    struct stream *last; /* that the thread submitted work to, or null */
};

/* Work between its call's entry and exit. */
struct submission {
    struct stream *stream; /* null when there is none */
    uint64_t behind;
    bool captured;
};

enum wait_scope {
    WAIT_NONE,
    WAIT_STREAM,
    WAIT_BLOCKING_STREAMS,
    WAIT_CONTEXT
};

/* A sync between its call's entry and exit. */
struct wait {
    enum wait_scope scope;
    bool is_certain; /* else only the markers can tell whether the call waited */
    struct context *context;
    struct stream_ref stream;
    uint64_t through, launches, start;
    bool is_last;             /* before the context is destroyed */
    struct transfer transfer; /* if it is a copy's, and no work event will tell of that */
    CUcontext green;          /* narrows a wait for a context to this green one */
};

/* A position in a stream, as an event records it. */
struct stream_point {
    struct stream_ref stream;
    struct context *context;
    uint64_t sequence, launches, marker;
    bool is_exact;    /* the stream gets there as soon as the marker is reached */
    uint64_t version; /* of the event; 0 if the point is not to be trusted */
};

/* Reset for each call that the program makes, but not for the driver calls beneath it. */
struct current_call {
    const struct traced_api *api; /* null between calls */
    uint32_t stack;               /* 0 until it is needed */
    bool met_a_fault;
    bool reached_driver;
    bool has_failure;
    struct cuda_call failure; /* the driver call that failed beneath it */
    char reason[256];         /* the driver's own words */
};

struct thread {
    uint32_t id;
    clockid_t cpu_clock;
    struct current_call current;
    struct cuda_call decoded; /* the last that a handler was given */
    struct submission submission;
    struct submission *submissions; /* of a launch on several devices */
    struct wait wait;
    struct stream_point event_point;

    /* So that a launch meets no other thread. */
    struct stack_cache stacks;
    struct range_cache ranges;
    struct kernel_cache kernels;
    struct recent_launches launches;
    struct stream_cache streams;
    struct id_table sites, logged;
    ARRAY(uint8_t) site_runs; /* by id */

    char *missing_kernel; /* the name that the runtime has just failed to find */
    int unread_error;
    uint32_t unread_failure;
    uint32_t succeeded_since; /* the stack of work accepted after that error */
    uint64_t freeing;         /* the serial number of an allocation */
    CUgraphNode new_node;
    CUcontext closing; /* which its call may destroy */

    /* Other threads read these. */
    _Atomic uint32_t blocked_in; /* a stack, while hangs are watched */
    _Atomic CUcontext blocked_on;
    _Atomic uint64_t launch_stamp; /* inside a launch, printf_buffer.c's number for it; else 0 */
};

/* `on_end` runs inside the guard, as a thread that has made a traced call ends. */
void threads_start(void (*on_end)(struct thread *thread));

/* Takes libtrace.so's function. */
void threads_follow_ranges(ranges_slot *(*own_ranges)(void));

struct thread *thread_self(void);

/* Null if this thread has made no traced call. It takes no lock. */
struct thread *thread_if_known(void);

/* Describes the thread's current call, and records its stack on first use. */
struct origin thread_origin(struct thread *thread);

/* After that: records its NVTX ranges if they have changed, and returns their handle. */
uint32_t thread_note_ranges(struct thread *thread);

/* These know of blocked threads only while hangs are watched. */
bool threads_blocked_on(CUcontext context);
void threads_record_blocked(void);

/* The lowest stamp of a launch that is under way, or UINT64_MAX. */
uint64_t threads_lowest_launch_stamp(void);

/* The CPU time that the other threads which have called CUDA have used. */
uint64_t threads_cpu_time_of_others(void);

void threads_forget(void);
