/* The program's allocations and frees under the checks.
 *
 * check=memory writes its own buffer's address where the program expects the result, and lets the
 * call allocate one byte for the tracer instead. The free is given that stand-in, so both calls
 * keep their errors and their waits. A driver that ignored the change would simply overwrite the
 * result. */
#pragma once

#include "tracer/model/threads.h"

void allocation_begins(struct thread *thread, const struct cuda_call *call);
void allocation_ends(struct thread *thread, const struct cuda_call *call);

/* The first returns false if the memory is kept, and so not freed. */
bool free_begins(const struct cuda_call *call);
void free_ends(struct thread *thread, const struct cuda_call *call);

/* A buffer must still be freed through its stand-in once tracing has stopped. */
void free_begins_untraced(const struct cuda_call *call);

/* Changes the first bytes of a call's parameters, until it returns. */
void parameters_replace(const struct cuda_call *call, const void *changed, size_t size);

/* As a call returns, and before anything reads them. */
void parameters_restore(const void *parameters);

/* After the context is destroyed, by the call with this stack. */
void allocations_context_destroyed(const struct context *context, uint32_t stack);
