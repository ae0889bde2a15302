/* The check option: what the rest of the tracer tells it of work, waits and ends. The calls that
 * allocate and free are in allocations.h. */
#pragma once

#include "tracer/guard/guard.h"
#include "tracer/model/threads.h"

/* The callers ask this first, since they are on the path of every launch. */
static inline bool checks_are_on(void)
{
    return tracer_options.check;
}

/* Once the journal has started. */
void checks_start(void);

/* Around the call of work that is not captured. The second is for one that CUDA accepted. */
void checks_before_work(struct thread *thread, const struct cuda_call *call);
void checks_after_work(const struct cuda_call *call, struct stream *stream,
                       const struct queued_work *queued, const struct known_kernel *kernel);

/* Something has waited for the stream's work, or seen that it is over. Null stands for any streams.
 */
void checks_after_wait(struct stream_ref stream);

/* The event is null for a wait if it is not certain where it was recorded. */
void checks_event_recorded(const struct stream *stream, CUevent event);
void checks_stream_waits(const struct stream *stream, CUevent event);

/* After the wait for a context that is about to go, by itself or with the process. */
void checks_at_end(const struct context *context, struct origin origin);

/* Records the buffer at the address of the coming fault, if check=memory placed one there. */
void checks_explain_fault(uint64_t address, uint32_t granularity);
