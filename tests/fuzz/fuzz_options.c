/* Any text as a variable, and as the value of every option. */
#include "base/alloc.h"
#include "options/options.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct options options = options_defaults(FOR_TRACER);
    struct text value = {0}, problems = {0};
    text_add_bytes(&value, (const char *)data, size);
    char *variable = alloc_format("LAUNCHTRACE_%s", value.bytes);
    options_read_environment(&options, (char *[]){variable, NULL}, &problems);
    for (const struct option_spec *option = OPTION_TABLE; option->name; option++) {
        size_t before = problems.length;
        if (option_set(&options, option, value.bytes, option->name, &problems) ==
            (problems.length > before))
            abort();
    }
    options_check(&options, &problems);
    free(variable);
    text_free(&problems);
    text_free(&value);
    return 0;
}
