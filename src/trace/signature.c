#include "trace/signature.h"

#include "base/alloc.h"
#include "base/text.h"

#include <string.h>

static const char *parameter_list(const char *signature)
{
    int depth = 0;
    for (size_t i = ends_with(signature, ")") ? strlen(signature) : 0; i-- > 0;) {
        depth += (signature[i] == ')') - (signature[i] == '(');
        if (depth == 0)
            return signature + i + 1;
    }
    return NULL;
}

char *parameter_type(const char *signature, uint32_t index)
{
    const char *start = parameter_list(signature);
    int depth = 0;
    for (const char *next = start; next && *next; next++) {
        if (depth == 0 && strchr(",)", *next)) {
            if (index-- == 0)
                return alloc_format("%.*s", (int)(next - start), start);
            start = next + 1 + (next[1] == ' ');
        }
        depth += !!strchr("<({[", *next) - !!strchr(">)}]", *next);
    }
    return alloc_string("");
}

bool type_is_pointer(const char *type)
{
    return ends_with(type, "*") || (ends_with(type, ")") && strstr(type, "(*)"));
}

bool type_points_to(const char *type, const char *qualifier)
{
    size_t end = ends_with(type, "*") ? strlen(type) - 1 : 0, start = end;
    while (start && !strchr("*>)", type[start - 1]))
        start--;
    const char *found = strstr(type + start, qualifier);
    return end && found && found > type && found[-1] == ' ' &&
           strchr(" *", found[strlen(qualifier)]);
}
