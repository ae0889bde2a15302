#include "options/exemptions.h"

#include "options/options.h"

#include <ctype.h>

static bool parse_range(char *item, struct exemption *range)
{
    for (char *next = item; *next; next++)
        *next = (char)(*next >= 'A' && *next <= 'Z' ? *next - 'A' + 'a' : *next);
    char *upper = strchr(item, '-');
    if (upper)
        *upper++ = '\0';
    /* As in the second half of "4,096". */
    if ((*item == '0' && !upper) || !parse_size(item, &range->smallest))
        return false;
    range->largest = upper ? UINT64_MAX : range->smallest;
    return !upper || !*upper ||
           (parse_size(upper, &range->largest) && range->smallest <= range->largest);
}

struct exemptions exemptions_parse(const char *text)
{
    struct exemptions exemptions = {0};
    char *items = with_plain_spaces(text ? text : ""), *rest = items;
    for (char *item; (item = strtok_r(rest, ", \t\r\n", &rest));) {
        struct exemption exemption = {0};
        if (!isdigit((unsigned char)*item) && *item != '-')
            ARRAY_APPEND(&exemptions.list, (struct exemption){.library = alloc_string(item)});
        else if (parse_range(item, &exemption))
            ARRAY_APPEND(&exemptions.list, exemption);
        else
            exemptions.has_bad_size = true;
    }
    free(items);
    return exemptions;
}

void exemptions_free(struct exemptions *exemptions)
{
    FOR_EACH (exemption, &exemptions->list)
        free(exemption->library);
    ARRAY_FREE(&exemptions->list);
}
