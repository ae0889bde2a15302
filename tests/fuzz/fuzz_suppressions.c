/* Any bytes as a suppressions file: it is read whole, or refused with a reason. */
#include "suppress/suppressions.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct suppressions set = {0};
    struct text problems = {0};
    bool accepted = suppressions_parse(&set, "input", (const char *)data, size, &problems);
    if (accepted == (problems.length > 0) || (!accepted && set.entries.count))
        abort();
    FOR_EACH (entry, &set.entries)
        if (!entry->conditions.count)
            abort();
    suppressions_free(&set);
    text_free(&problems);
    return 0;
}
