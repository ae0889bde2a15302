#include "trace/functor.h"

#include "base/array.h"
#include "base/text.h"

#include <ctype.h>

static bool is_in_word(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

/* The identifier that ends there, or before the parameters and template arguments that do. Where
 * that says nothing, it is the enclosing one. */
// NOLINTNEXTLINE(misc-no-recursion): once for each enclosing scope
static char *identifier_before(const char *start, const char *end, const char *lead)
{
    for (int depth = 0; end > start; end--) {
        if (!depth && end - start > 6 && starts_with(end - strlen(" const"), " const"))
            end -= strlen(" const");
        if (!depth && is_in_word(end[-1]))
            break;
        depth += !!strchr(">)", end[-1]) - !!strchr("<(", end[-1]);
    }
    const char *first = end;
    while (first > start && is_in_word(first[-1]))
        first--;
    size_t length = (size_t)(end - first);
    bool says_nothing = (length == strlen("operator") && starts_with(first, "operator")) ||
                        (length == strlen("functor") && starts_with(first, "functor"));
    if (says_nothing && first - start > 2 && starts_with(first - 2, "::"))
        return identifier_before(start, first - 2, lead);
    return first < end ? alloc_format("%s%.*s", lead, (int)(end - first), first) : NULL;
}

/* nvcc tags a device lambda with the address of the function that it stands in. */
static char *device_lambda_in(const char *arguments)
{
    const char *tag = strstr(arguments, "__nv_dl_tag<"), *address = tag ? strstr(tag, ", &") : NULL;
    int depth = 0;
    for (tag = tag ? strchr(tag, '<') + 1 : ""; address && *tag && depth >= 0; tag++) {
        if (!depth && starts_with(tag, ", &"))
            address = tag + strlen(", &");
        else if (!depth && *tag == ',' && tag > address)
            return identifier_before(address, tag - (*address == '('), "lambda in ");
        depth += !!strchr("<(", *tag) - !!strchr(">)", *tag);
    }
    return NULL;
}

/* One may wrap another. */
static char *last_named_functor(const char *arguments)
{
    const char *last = NULL;
    for (const char *next = arguments; (next = strstr(next, "unctor")); next++)
        last = next;
    while (last && is_in_word(*last))
        last++;
    return last ? identifier_before(arguments, last, "") : NULL;
}

static bool is_uninformative(const char *type, const char *kernel)
{
    static const char *const PREFIXES[] = {"std::", "cuda::",    "thrust::", "cub::",    "c10::",
                                           "at::",  "cutlass::", "cute::",   "Kokkos::", "__"};
    static const char BUILT_IN[] = " bool char short int long float double void signed unsigned "
                                   "const volatile true false anonymous namespace ";
    size_t length = 0;
    while (is_in_word(type[length]))
        length++;
    char *word = alloc_format(" %.*s ", (int)length, type);
    bool is_plain = isdigit((unsigned char)*type) || strstr(BUILT_IN, word) ||
                    (type[length] == ':' && strncmp(type, kernel, length + 1) == 0);
    free(word);
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
        is_plain |= starts_with(type, PREFIXES[i]);
    return is_plain;
}

static char *first_type_of_the_users(const char *kernel, const char *arguments)
{
    for (const char *next = arguments + 1; *next; next++) {
        if (!is_in_word(*next) || !strchr("<, (", next[-1]) || is_uninformative(next, kernel))
            continue;
        while (is_in_word(*next) || *next == ':')
            next++;
        return identifier_before(arguments, next, "");
    }
    return NULL;
}

char *functor_in(const char *demangled)
{
    const char *arguments = strchr(demangled, '<'), *parameters = strchr(demangled, '(');
    if (!arguments || (parameters && parameters < arguments))
        return NULL;
    const char *lambda = strstr(arguments, "::{lambda");
    char *functor = device_lambda_in(arguments);
    if (!functor)
        functor = last_named_functor(arguments);
    if (!functor && lambda)
        functor = identifier_before(arguments, lambda, "lambda in ");
    return functor ? functor : first_type_of_the_users(demangled, arguments);
}
