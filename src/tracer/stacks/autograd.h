/* PyTorch runs backward on threads of its own, which have no Python frames. The useful frames and
 * NVTX ranges are those of the thread that waits for them. */
#pragma once

#include "protocol/ranges.h"
#include "tracer/host/python.h"

/* One for each thread. */
struct python_thread {
    void *_Atomic state;
    struct python_snapshot *waited_for; /* only on autograd's threads */
    const void *waiting_state;          /* whose snapshot that is */
    ranges_slot *ranges;                /* null without libtrace.so */
};

/* For the calling thread. */
void python_thread_begin(struct python_thread *thread);
void python_thread_end(struct python_thread *thread);

/* For one of autograd's threads. Returns the number of frames. */
size_t autograd_waiting_frames(struct python_thread *thread, struct python_frame *frames);

/* Null unless that has found a thread, which has had ranges. */
const struct thread_ranges *autograd_waiting_ranges(const struct python_thread *thread);
