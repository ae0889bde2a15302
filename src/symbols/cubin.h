/* What a kernel's machine code says about it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Calls `found` for each kernel that has some enum kernel_flag. */
void cubin_read_flags(const char *image, size_t size,
                      void (*found)(const char *name, uint32_t flags));
