/* The tracer's own thread. It drives the analyst. At intervals it copies the markers into the
 * trace, and looks for faults that no call has met, for hangs, and for callbacks that have stopped.
 */
#pragma once

#include "tracer/model/threads.h"

/* Starts it once. */
void watcher_start(void);
bool watcher_is_running(void);

/* Before CUDA shuts down. It waits briefly for a call that is under way. */
void watcher_leave_cuda_alone(const struct thread *exiting);

/* After that it still looks for a hang while the exiting thread waits for the GPU, in the tracer or
 * in a CUDA call. These tell it when. */
void watcher_note_exit_wait(bool is_waiting);
void watcher_note_return(struct thread *thread);

/* Has it run the job inside the guard. Returns false if it gets stuck. This takes no lock and does
 * not allocate. */
bool watcher_do(void (*job)(void *), void *argument);

/* For a job that waits for the GPU, and holds no lock. If the tracer's thread is running that job,
 * this does the thread's usual work, which is how a hang still gets reported. */
void watcher_keep_watch(void);
