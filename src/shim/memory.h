/* The history of allocations and frees, in bounded memory. */
#pragma once

#include "shim/call.h"

/* These two need the lock. */

/* What the address pointed at when the work with this sequence number was submitted. */
struct pointer_facts memory_describe(uint64_t address, uint64_t sequence);

/* The thread, which may be null, is the one whose call destroys the context. */
void memory_context_destroyed(CUcontext context, const struct thread *thread);

extern const struct handlers ALLOCATE, FREE;
