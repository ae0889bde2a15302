/* ask_tracer driver|runtime NAME...: how the table sorts each of CUPTI's names.
 * ask_tracer cubin: the flags of the kernels in the cubin on stdin. */
#include "symbols/cubin.h"
#include "tracer/intake/apis.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_flags(const char *name, uint32_t flags)
{
    printf("%s %u\n", name, flags);
}

int main(int count, char **words)
{
    static const char *const SORTS[] = {[SORT_FOLLOWED] = "followed",
                                        [SORT_HARMLESS] = "harmless",
                                        [SORT_OPAQUE] = "opaque",
                                        [SORT_UNKNOWN] = "unknown"};
    static _Alignas(uint64_t) char image[4 << 20];
    if (count == 2 && strcmp(words[1], "cubin") == 0)
        cubin_read_flags(image, fread(image, 1, sizeof image, stdin), print_flags);
    for (int i = 2; i < count; i++) {
        struct traced_api api;
        enum api_sort sort = api_describe(words[i], strcmp(words[1], "runtime") == 0, &api);
        printf("%s %s %d\n", words[i], SORTS[sort], api.stream_offset);
        free((void *)api.name);
    }
}
