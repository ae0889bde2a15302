/* Any bytes as a cubin: the reader stays inside them, and names only kernels that have flags. */
#include "symbols/cubin.h"

#include <stdlib.h>
#include <string.h>

static size_t image_size;

static void check(const char *name, uint32_t flags)
{
    if (!flags || strlen(name) >= image_size)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cubin_read_flags((const char *)data, image_size = size, check);
    return 0;
}
