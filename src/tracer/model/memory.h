/* The history of allocations and frees, in bounded memory. */
#pragma once

#include "base/array.h"
#include "tracer/model/call.h"

struct span {
    uint64_t start, end;
};

struct allocation {
    uint64_t base, size;
    CUcontext context;     /* null if it outlives its context */
    uint32_t kind, device; /* MEMORY_NULL for one that failed */
    uint32_t allocated_stack;

    /* The history fills these in. */
    uint32_t freed_stack;
    uint64_t serial;
    uint64_t allocated_after, freed_after; /* sequence numbers of work */
};

void memory_allocated(struct allocation allocation);

/* 0 unless an allocation begins there. */
uint64_t memory_serial_at(uint64_t base);

/* Ends that allocation, and those that follow it up to `end`. Without a stack they are only
 * forgotten. */
void memory_freed(uint64_t serial, uint64_t base, uint64_t end, uint32_t stack);

struct memory_history {
    ARRAY(struct allocation) allocations; /* the caller frees them */
    bool has_gaps;                        /* so an address that looks freed may be in use again */
};
struct memory_history memory_copy_history(void);

/* For a signal handler, outside the guard: the live device memory at the address, or just above. */
bool memory_find_from_signal(uint64_t address, struct allocation *found);

/* Other devices may use the context's memory from now on. */
void memory_opened_to_peers(CUcontext context);

void memory_context_destroyed(CUcontext context, uint32_t stack);
