#include "trace/assertion.h"

#include "base/alloc.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static char *between(const char *start, const char *end)
{
    return alloc_format("%.*s", start && end && end > start ? (int)(end - start) : 0,
                        start ? start : "");
}

/* "FILE:LINE: FUNCTION: block: [0,0,0], thread: [0,0,0] Assertion `CONDITION` failed." */
struct assertion assertion_parse(const char *line)
{
    const char *block = strstr(line, ": block: ["), *colon = line, *function = NULL;
    for (; block && (colon = strchr(colon, ':')) < block; colon++) {
        size_t digits = strspn(colon + 1, "0123456789");
        if (digits && starts_with(colon + 1 + digits, ": ")) {
            function = colon + 1 + digits + strlen(": ");
            break;
        }
    }
    const char *condition = strstr(block ? block : line, "Assertion `");
    return (struct assertion){
        between(line, function ? colon : NULL), between(function, block),
        between(condition ? condition + strlen("Assertion `") : NULL, strrchr(line, '`'))};
}

void assertion_free(struct assertion *assertion)
{
    free(assertion->file);
    free(assertion->function);
    free(assertion->condition);
}
