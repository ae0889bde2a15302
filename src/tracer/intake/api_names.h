/* The calls of CUDA 12.0 to 13.5 that have no row in the table, by their exact names: a pattern
 * would also let through a call that is added later. A name has no per-thread suffix, and a
 * runtime call's has no version. */
#pragma once

#include <stdbool.h>

bool api_name_is_harmless(const char *name, bool is_runtime);
bool api_name_is_opaque(const char *name, bool is_runtime);
