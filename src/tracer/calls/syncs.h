/* Calls that wait for the GPU. */
#pragma once

#include "tracer/model/call.h"

struct context;

void wait_begin_for_teardown(struct thread *thread, struct context *context);
void wait_begin_for_copy(struct thread *thread, const struct cuda_call *call);

/* For a call that waits for the context on some occasions, such as a free. */
void wait_begin_perhaps(struct thread *thread, const struct cuda_call *call);

/* Does nothing unless a wait has begun. Without `always_record`, a wait that covered no launch
 * gets no sync event. */
void wait_end(struct thread *thread, int error, bool always_record);
