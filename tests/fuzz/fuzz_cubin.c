/* Any bytes as a cubin: the readers stay inside them. */
#include "symbols/cubin_lines.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_LOOK_UPS = 8
};

struct trial {
    const char *image;
    size_t size, look_ups;
};

static void check(const struct cubin_kernel *kernel, void *data)
{
    struct trial *trial = data;
    if (strlen(kernel->name) >= trial->size)
        abort();
    if (trial->look_ups++ >= MOST_LOOK_UPS)
        return;
    struct cubin_bytes copy = cubin_lines_copy(trial->image, trial->size);
    struct positions lines = cubin_lines_find(copy, kernel->symbol, kernel->size / 4);
    positions_free(&lines);
    free(copy.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct trial trial = {(const char *)data, size};
    struct cubin_bytes strings = cubin_read(trial.image, size, check, &trial);
    if (strings.bytes && strings.size > size)
        abort();
    return 0;
}
