/* From an instruction in a kernel to its source lines, for code that was built with -lineinfo. */
#pragma once

#include "symbols/cubin.h"
#include "symbols/symbols.h"

/* A cubin with only what the next function needs, which the caller frees. Its bytes are null if the
 * image has no lines. */
struct cubin_bytes cubin_lines_copy(const char *image, size_t size);

/* It changes the copy, which serves once. The caller frees the positions, which may be none. */
struct positions cubin_lines_find(struct cubin_bytes copy, uint32_t kernel_symbol, uint64_t offset);
