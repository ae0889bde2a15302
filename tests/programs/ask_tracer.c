/* ask_tracer driver|runtime NAME...: how the table sorts each of CUPTI's names.
 * ask_tracer cubin: the flags of the kernels in the cubin on stdin.
 * ask_tracer lines KERNEL: the source lines of each of that kernel's instructions there. */
#include "symbols/cubin_lines.h"
#include "tracer/intake/apis.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    INSTRUCTION_SIZE = 16
};

static _Alignas(uint64_t) char image[4 << 20];
static size_t image_size;

static void print_flags(const struct cubin_kernel *kernel, void *unused)
{
    (void)unused;
    if (kernel->flags)
        printf("%s %u\n", kernel->name, kernel->flags);
}

static void print_lines(const struct cubin_kernel *kernel, void *wanted)
{
    for (uint32_t offset = 0; strcmp(kernel->name, wanted) == 0 && offset < kernel->size;
         offset += INSTRUCTION_SIZE) {
        struct cubin_bytes copy = cubin_lines_copy(image, image_size);
        struct positions lines = cubin_lines_find(copy, kernel->symbol, offset);
        FOR_EACH (line, &lines.list)
            printf("%s %s %u;", line->function, line->file, line->line);
        puts("");
        positions_free(&lines);
        free(copy.bytes);
    }
}

int main(int count, char **words)
{
    static const char *const SORTS[] = {[SORT_FOLLOWED] = "followed",
                                        [SORT_HARMLESS] = "harmless",
                                        [SORT_OPAQUE] = "opaque",
                                        [SORT_UNKNOWN] = "unknown"};
    if (count >= 2 && (strcmp(words[1], "cubin") == 0 || strcmp(words[1], "lines") == 0)) {
        image_size = fread(image, 1, sizeof image, stdin);
        cubin_read(image, image_size, count == 2 ? print_flags : print_lines, words[2]);
        return 0;
    }
    for (int i = 2; i < count; i++) {
        struct traced_api api;
        enum api_sort sort = api_describe(words[i], strcmp(words[1], "runtime") == 0, &api);
        printf("%s %s %d\n", words[i], SORTS[sort], api.stream_offset);
        free((void *)api.name);
    }
}
