/* The modules of GPU code that are loaded, and what a fault's report needs of each. */
#pragma once

#include "symbols/symbols.h"
#include "trace/assertion.h"

#include <cuda.h>

/* For CUPTI's resource callbacks. `id` is CUPTI's. */
void code_loaded(CUcontext context, uint32_t id, const char *cubin, size_t size);
void code_unloaded(CUcontext context, uint32_t id);
void code_context_destroyed(CUcontext context);

/* Around a call that loads one module, which tells its handle. That is null if the call failed. */
void code_load_begins(void);
void code_load_ends(CUmodule handle);

/* Kernels go by this here. */
uint64_t code_key(const char *name);

/* The enum kernel_flag of any kernel of that name. It is empty only if all are. */
uint32_t code_flags(uint64_t key);

/* Where a kernel's code lies. */
struct code_place {
    uint64_t key, entry;
    uint32_t kernel;
    int32_t static_shared;
};

/* It is dropped unless it is certain which module holds the kernel. The others may be null. */
void code_place(struct code_place place, CUcontext context, CUmodule handle);

struct code_position {
    struct code_place place; /* zeroed if no known kernel has the instruction */
    struct positions lines;  /* the caller frees them */
};
struct code_position code_find(uint64_t instruction);

/* As in an assert holder's event, or 0 for a kernel that has no assert. */
void code_match_assertion(const struct assertion *assertion, const uint64_t *keys, size_t count,
                          int32_t *likenesses);
