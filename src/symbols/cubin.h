/* What a module's machine code says about its kernels. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct cubin_kernel {
    const char *name;
    uint32_t flags; /* enum kernel_flag */
    uint32_t symbol;
    uint32_t size; /* of its code */
};

struct cubin_bytes {
    char *bytes;
    size_t size;
};

/* Calls `found` for each kernel. Returns the part of the image that holds its strings, or null
 * bytes if it has none or no kernel has an assert. */
struct cubin_bytes cubin_read(const char *image, size_t size,
                              void (*found)(const struct cubin_kernel *kernel, void *data),
                              void *data);
