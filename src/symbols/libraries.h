/* Which paths and functions are CUDA's, the system's or a library's, and not the user's. */
#pragma once

#include "symbols/symbols.h"

enum glob_list {
    IS_CUDA_MODULE,
    IS_CUDA_FUNCTION,
    IS_CUDA_HEADER,
    IS_C_LIBRARY,
    IS_FRAMEWORK_PATH,
    IS_LIBRARY_FUNCTION,
    IS_LIBRARY_ENTRY, /* a function of one of NVIDIA's libraries that programs call */
    IS_GENERATED_PATH,
    IS_OPERATOR,
    IS_BACKWARD_NODE,
    GLOB_LISTS
};

bool belongs(struct symbols *symbols, enum glob_list list, const char *text);
