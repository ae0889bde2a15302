/* CUDA's error codes. The runtime and the driver number the ones that matter here alike, so
 * both go by the runtime's names. */
#pragma once

#include "base/text.h"

#include <stdbool.h>

enum error_code {
    ERROR_NOT_INITIALISED = 3,
    ERROR_UNLOADING = 4,
    ERROR_INVALID_SYMBOL = 13,
    ERROR_NO_IMAGE = 209,
    ERROR_PTX_TOO_NEW = 222,
    ERROR_NOT_READY = 600,
    ERROR_ILLEGAL_ADDRESS = 700,
    ERROR_OUT_OF_RESOURCES = 701,
    ERROR_ASSERT = 710,
    ERROR_HARDWARE_STACK = 714,
    ERROR_MISALIGNED = 716,
    ERROR_WRONG_SPACE = 717,
    ERROR_INVALID_PC = 718,
    ERROR_EXTERNAL_DEVICE = 911, /* kills the context only at times */
};

enum error_class {
    ERROR_PLAIN,
    ERROR_KERNEL_FAULT,   /* kills the context, and a kernel or copy caused it */
    ERROR_EXTERNAL_FAULT, /* kills the context, whatever was running */
};

/* "cudaErrorIllegalAddress", or the number of an unknown code. */
struct phrase error_name(int code);
bool error_name_can_match(const char *glob);

enum error_class error_class(int code);

/* For a kernel fault, what the kernel did; for an external one, what happened. */
const char *error_deed(int code);

static inline bool error_kills_context(int code)
{
    return code != 0 && error_class(code) != ERROR_PLAIN;
}

static inline bool error_is_missing_image(int code)
{
    return code == ERROR_NO_IMAGE || code == ERROR_PTX_TOO_NEW;
}
