/* libtrace.so is loaded into shells, compilers and everything else that a traced command starts.
 * It links libc alone, and holds only what needs the global scope. */
#pragma once

#include "protocol/link.h"

#include <stddef.h>

/* Null if it cannot be loaded. */
const struct tracer_hooks *load_tracer(void);

size_t count_modules(void);
bool module_is_loaded(const char *part_of_path);

/* Fills in whether the first `modules` modules hold CUDA kernels, and of which CUDA version. */
void find_kernels(size_t modules, struct exit_facts *facts);
