/* Calls that failed without killing their context. */
#pragma once

#include "tracer/model/call.h"

/* For the call that the program made, once it has returned an error. This and the next keep
 * the thread's unread error up to date. */
void failure_report(struct thread *thread, const struct cuda_call *call);

/* cudaGetLastError or cudaPeekAtLastError has returned. */
void failure_was_read(struct thread *thread, int error);

/* Asks the driver, from CUDA 12.9 on, to say why it refuses a call. */
void failures_listen_to_driver(void);
