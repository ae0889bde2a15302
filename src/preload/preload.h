/* libtrace.so is loaded into shells, compilers and everything else that a traced command starts.
 * It links libc alone, and holds only what needs the global scope. */
#pragma once

#include "protocol/link.h"

#include <stddef.h>

/* Null if it cannot be loaded. */
const struct tracer_hooks *load_tracer(void);

/* Null unless it has been. */
const struct tracer_hooks *loaded_tracer(void);

/* The C library's, as called from libtrace.so. */
void *plain_dlsym(void *handle, const char *name);

/* What the program is to get for a function of CUPTI's that dlsym has found. */
void *cupti_function_for(void *found, const char *name);

/* What NVTX is to call in the place of another tool's way in, so that both see the ranges. */
void *nvtx_function_for(void *found, const char *name);
ranges_slot *own_ranges(void);

void signals_start(void);
void watch_crashes(void);

size_t count_modules(void);
bool module_is_loaded(const char *part_of_path);

/* Fills in whether the first `modules` modules hold CUDA kernels, and of which CUDA version. */
void find_kernels(size_t modules, struct exit_facts *facts);
