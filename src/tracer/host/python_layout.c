#include "tracer/host/python_layout.h"

#include "base/array.h"
#include "base/peek.h"
#include "base/text.h"

#include <dlfcn.h>
#include <string.h>

/* clang-format off */
static const struct python_layout LAYOUTS[] = {
    /*   thread   frame                                    code                        str */
    {10, 24, -1,  24, 32, 96,  0, EVERY_FRAME_IS_AN_ENTRY, 104, 112, 40, 120,   0,  0, 48, 72},
    {11, 56,  8,  48, 32, 56, 68, ENTRY_FLAG,              112, 128, 72, 136, 184,  0, 48, 72},
    {12, 56,  0,   8,  0, 56, 70, ENTRY_SHIM,              112, 128, 68, 136, 192, 92, 40, 56},
    {13, 72, -1,   8,  0, 56, 70, ENTRY_SHIM,              112, 128, 68, 136, 200, 92, 40, 56},
    {14, 72, -1,   8,  0, 56, 74, ENTRY_SHIM,              112, 128, 68, 136, 208, 92, 40, 56},
};
/* clang-format on */

static const struct python_layout *layout_for(const char *version)
{
    char *rest = NULL;
    long minor = starts_with(version, "3.") ? strtol(version + 2, &rest, 10) : 0;
    bool is_release = rest && strchr(" +r", rest[strspn(rest, ".0123456789")]);
    bool is_debug_build = dlsym(RTLD_DEFAULT, "_Py_NegativeRefcount");
    if (!is_release || is_debug_build || strstr(version, "free-thread"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(LAYOUTS); i++)
        if (LAYOUTS[i].minor == minor)
            return &LAYOUTS[i];
    return NULL;
}

/* Builds with another object header have another name at this place, or none. */
static bool has_usual_objects(const void *code_type)
{
    char *name = peek_name(*(char *const *)((const char *)code_type + PYTHON_TYPE_NAME));
    bool usual = name && strcmp(name, "code") == 0;
    free(name);
    return usual;
}

char *python_runtime_find(struct python_runtime *runtime)
{
    const char *(*get_version)(void) = (const char *(*)(void))dlsym(RTLD_DEFAULT, "Py_GetVersion");
    void *finalizing = dlsym(RTLD_DEFAULT, "Py_IsFinalizing");
    *runtime = (struct python_runtime){
        .thread_state = (void *(*)(void))dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState"),
        .is_finalizing =
            (int (*)(void))(finalizing ? finalizing : dlsym(RTLD_DEFAULT, "_Py_IsFinalizing")),
        .code_type = dlsym(RTLD_DEFAULT, "PyCode_Type"),
    };
    const char *version = get_version ? get_version() : NULL;
    if (version && runtime->thread_state && runtime->is_finalizing && runtime->code_type &&
        has_usual_objects(runtime->code_type))
        runtime->layout = layout_for(version);
    dlerror();
    if (!version || runtime->layout)
        return NULL;
    return alloc_format("stacks have no Python frames: this build of Python %.*s cannot be read, "
                        "only default builds of CPython 3.10 to 3.14",
                        (int)strcspn(version, " "), version);
}

/* Python 3.10: pairs of a length in bytes and a change of line. */
static int line_from_pairs(const unsigned char *table, size_t size, long line, long offset)
{
    enum {
        NO_LINE = -128
    };
    for (size_t i = 0; i + 1 < size; i += 2) {
        int change = table[i + 1] < 128 ? table[i + 1] : table[i + 1] - 256;
        line += change == NO_LINE ? 0 : change;
        if ((offset -= table[i]) < 0)
            return change == NO_LINE ? 0 : (int)line;
    }
    return 0;
}

static long signed_varint(const unsigned char *bytes, size_t size)
{
    enum {
        DIGIT_BITS = 6,
        MORE = 64,
        MOST_DIGITS = 5
    };
    long value = 0;
    for (size_t i = 0; i < size && i < MOST_DIGITS; i++) {
        value |= (long)(bytes[i] % MORE) << (DIGIT_BITS * i);
        if (!(bytes[i] & MORE))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* Python 3.11 and later: only an entry's first byte has its top bit set. It holds a form, and a
 * length in instructions. */
static int line_from_entries(const unsigned char *table, size_t size, long line, long offset)
{
    enum {
        ONE_LINE = 10,
        NO_COLUMNS = 13,
        LONG_FORM = 14,
        NO_LINE = 15
    };
    for (size_t i = 0; i < size; i++) {
        if (!(table[i] & 0x80))
            continue;
        int form = table[i] >> 3 & 15;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += signed_varint(table + i + 1, size - i - 1);
        else if (form >= ONE_LINE && form < NO_COLUMNS)
            line += form - ONE_LINE;
        if ((offset -= 2L * ((table[i] & 7) + 1)) < 0)
            return form == NO_LINE ? 0 : (int)line;
    }
    return 0;
}

int python_line_of(const struct python_layout *layout, const unsigned char *table, size_t size,
                   int first_line, long offset)
{
    if (offset < 0)
        return first_line;
    return layout->minor == 10 ? line_from_pairs(table, size, first_line, offset)
                               : line_from_entries(table, size, first_line, offset);
}
