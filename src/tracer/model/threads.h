/* What the tracer keeps for each thread of the program. */
#pragma once

#include "tracer/host/python.h"
#include "tracer/model/call.h"
#include "tracer/stacks/stack_memo.h"

#include <time.h>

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
    uint32_t stream;
    uint64_t through, launches, start;
    bool is_last;    /* before the context is destroyed */
    CUcontext green; /* narrows a wait for a context to this green one */
};

/* A position in a stream, as an event records it. */
struct stream_point {
    uint32_t stream;
    uint64_t sequence, launches, marker;
    bool is_exact;    /* the stream gets there as soon as the marker is written */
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
    struct submission submission;
    struct submission *submissions; /* of a launch on several devices */
    struct wait wait;
    struct stream_point event_point;

    struct stack_memo stacks;
    struct fingerprint_memo *fingerprints;
    uint64_t generation, generation_time; /* of the loaded modules, when last asked */

    char *missing_kernel; /* the name that the runtime has just failed to find */
    int unread_error;
    uint32_t succeeded_since; /* the stack of work accepted after that error */
    uint64_t freeing;         /* the serial number of an allocation */
    CUgraphNode new_node;
    CUcontext closing;                  /* which its call may destroy */
    struct python_snapshot *waited_for; /* only on PyTorch's autograd threads */

    /* Other threads read these. */
    void *_Atomic python_state;
    _Atomic uint32_t blocked_in; /* a stack, while hangs are watched */
    _Atomic CUcontext blocked_on;
};

/* The functions here take the lock themselves, unless they say otherwise. */
struct thread *thread_self(void);

/* Null if this thread has made no traced call. It takes no lock. */
struct thread *thread_if_known(void);

/* Describes the thread's current call, and returns with the lock held. */
struct origin thread_call_and_lock(struct thread *thread);

size_t threads_with_python(const void **states, size_t most);

/* These need the lock, and know of blocked threads only while hangs are watched. */
bool threads_blocked_on(CUcontext context);
void threads_record_blocked(void);

/* The CPU time that the other threads which have called CUDA have used. */
uint64_t threads_cpu_time_of_others(void);

void threads_forget(void);
