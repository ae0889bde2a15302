/* The history of allocations and frees, in bounded memory. */
#pragma once

#include "tracer/model/call.h"

/* These three need the lock. */

/* What the address pointed at when the work with this sequence number was submitted. It
 * lets go of the lock to ask the driver. */
struct pointer_facts memory_describe(uint64_t address, uint64_t sequence);

/* Other devices may use the context's memory from now on. */
void memory_opened_to_peers(CUcontext context);

/* The thread, which may be null, is the one whose call destroys the context. */
void memory_context_destroyed(CUcontext context, const struct thread *thread);

extern const struct handlers ALLOCATE, FREE;
