#include "trace/names.h"

#include "base/array.h"
#include "base/text.h"
#include "base/threads.h"
#include "trace/events.h"
#include "trace/functor.h"

#include <fnmatch.h>
#include <libiberty/demangle.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHORT_NAME_LENGTH = 100,
    SHORT_TYPE_LENGTH = 40,
    DEEPEST_SHOWN_NESTING = 4,
    /* The demangler keeps about 100 bytes a character on the stack. */
    LONGEST_DEMANGLED_NAME = 4096,
};

static const char ANONYMOUS[] = "(anonymous namespace)::";

struct demangling {
    const char *mangled;
    int options;
    char *name;
};

static void run_demangler(void *data)
{
    struct demangling *job = data;
    /* libiberty's own limit of 1,024 characters is too low for framework kernels. */
    job->name = cplus_demangle_v3(job->mangled, job->options | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT);
}

static char *demangle(const char *mangled, int options)
{
    struct demangling job = {mangled, options, NULL};
    if (starts_with(mangled, "_Z") && strlen(mangled) <= LONGEST_DEMANGLED_NAME)
        run_with_roomy_stack(run_demangler, &job);
    return job.name ? job.name : alloc_string(mangled);
}

char *name_demangled(const char *mangled)
{
    char *name = demangle(mangled, DMGL_PARAMS);
    /* Every kernel returns void, which the mangling spells out for templates. */
    size_t return_type = starts_with(name, "void ") ? strlen("void ") : 0;
    return memmove(name, name + return_type, strlen(name + return_type) + 1);
}

char *name_without_parameters(const char *mangled)
{
    char *name = demangle(mangled, 0);
    /* nvcc puts a file's static device functions in a namespace of its own. */
    const char *end = starts_with(name, "_INTERNAL_") ? strstr(name, "::") : NULL;
    const char *rest = end ? end + strlen("::") : name;
    return memmove(name, rest, strlen(rest) + 1);
}

static void fold_deeper_than(struct text *out, const char *name, int shown_depth)
{
    int depth = 0;
    for (const char *next = name; *next; next++) {
        if (starts_with(next, ANONYMOUS)) {
            next += strlen(ANONYMOUS) - 1;
            continue;
        }
        if (depth > 0 && strchr(">)}", *next))
            depth--;
        if (depth <= shown_depth)
            text_add_bytes(out, next, 1);
        if (strchr("<({", *next) && ++depth == shown_depth + 1 && !strchr(">)}", next[1]))
            text_add(out, "...");
    }
}

/* Numba's tags are a hundred characters of hash. */
static char *without_abi_tags(const char *name)
{
    struct text plain = {0};
    for (const char *tag, *end; (tag = strstr(name, "[abi:")) && (end = strchr(tag, ']'));
         name = end + 1)
        text_add_bytes(&plain, name, (size_t)(tag - name));
    text_add(&plain, name);
    return text_take(&plain);
}

static void restore_functor(struct text *name, const char *plain)
{
    struct text whole = {0};
    fold_deeper_than(&whole, plain, INT_MAX - 1);
    char *functor = functor_in(text_string(&whole));
    if (functor && !strstr(name->bytes, functor)) {
        text_truncate(&whole, 0);
        fold_deeper_than(&whole, plain, 0);
        const char *arguments = strstr(whole.bytes, "<...>");
        if (arguments) {
            text_truncate(name, 0);
            text_format(name, "%.*s<...%s...%s", (int)(arguments - whole.bytes), whole.bytes,
                        functor, arguments + strlen("<..."));
        }
    }
    free(functor);
    text_free(&whole);
}

static char *shortened_to(const char *demangled, size_t length)
{
    char *plain = without_abi_tags(demangled);
    struct text name = {0};
    text_add(&name, plain);
    for (int depth = DEEPEST_SHOWN_NESTING; depth >= 0 && name.length > length; depth--) {
        text_truncate(&name, 0);
        fold_deeper_than(&name, plain, depth);
    }
    if (name.length < strlen(plain))
        restore_functor(&name, plain);
    free(plain);
    if (name.length > 2 * (size_t)SHORT_NAME_LENGTH) {
        text_truncate(&name, SHORT_NAME_LENGTH);
        text_add(&name, "...");
    }
    return text_take(&name);
}

char *name_shortened(const char *demangled)
{
    return shortened_to(demangled, SHORT_NAME_LENGTH);
}

char *name_of_type(const char *type)
{
    return shortened_to(type, SHORT_TYPE_LENGTH);
}

char *name_identifier(const char *demangled)
{
    struct text folded = {0};
    fold_deeper_than(&folded, demangled, 0);
    const char *start = text_string(&folded);
    for (const char *scope; (scope = strstr(start, "::"));)
        start = scope + 2;
    size_t length = strcspn(start, "<([");
    char *identifier = length ? alloc_format("%.*s", (int)length, start) : alloc_string(demangled);
    text_free(&folded);
    return identifier;
}

bool name_matches(const char *glob, const char *mangled)
{
    char *full = name_demangled(mangled);
    char *forms[] = {full, name_without_parameters(mangled), name_identifier(full)};
    bool matches = fnmatch(glob, mangled, FNM_CASEFOLD) == 0;
    for (size_t i = 0; i < sizeof forms / sizeof forms[0]; i++) {
        matches = matches || fnmatch(glob, forms[i], FNM_CASEFOLD) == 0;
        free(forms[i]);
    }
    return matches;
}

const char *work_noun(unsigned kind)
{
    static const char *const NOUNS[] = {
        [WORK_LAUNCH] = "launch",       [WORK_GRAPH] = "graph launch",
        [WORK_COPY] = "copy",           [WORK_MEMSET] = "memset",
        [WORK_OPERATION] = "operation", [WORK_HOST_FUNCTION] = "host function",
        [WORK_WAIT] = "wait",
    };
    return kind && kind < COUNT_OF(NOUNS) ? NOUNS[kind] : "unknown work";
}
