#include "diagnose/rules/parameters.h"

#include "base/array.h"
#include "base/text.h"

#include <inttypes.h>

enum number_form {
    SIGNED,
    UNSIGNED,
    REAL,
    OPAQUE
};

static const struct known_type {
    const char *name;
    enum number_form form;
    unsigned size;
} KNOWN_TYPES[] = {
    {"bool", UNSIGNED, 1},        {"char", SIGNED, 1},
    {"signed char", SIGNED, 1},   {"unsigned char", UNSIGNED, 1},
    {"short", SIGNED, 2},         {"unsigned short", UNSIGNED, 2},
    {"int", SIGNED, 4},           {"unsigned int", UNSIGNED, 4},
    {"long", SIGNED, 8},          {"unsigned long", UNSIGNED, 8},
    {"long long", SIGNED, 8},     {"unsigned long long", UNSIGNED, 8},
    {"float", REAL, 4},           {"double", REAL, 8},
    {"__half", OPAQUE, 2},        {"__half2", OPAQUE, 4},
    {"__nv_bfloat16", OPAQUE, 2}, {"__nv_bfloat162", OPAQUE, 4},
    {"float2", OPAQUE, 8},        {"float4", OPAQUE, 16},
    {"int2", OPAQUE, 8},          {"int4", OPAQUE, 16},
    {"uint2", OPAQUE, 8},         {"uint4", OPAQUE, 16},
    {"double2", OPAQUE, 16},      {"uchar4", OPAQUE, 4},
};

static const struct known_type *type_named(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(KNOWN_TYPES); i++)
        if (strlen(KNOWN_TYPES[i].name) == length && !strncmp(KNOWN_TYPES[i].name, name, length))
            return &KNOWN_TYPES[i];
    return NULL;
}

static char *real_value(uint64_t bits, uint64_t size)
{
    float narrow;
    double wide;
    memcpy(&narrow, &bits, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    return alloc_format("%g", size == sizeof narrow ? (double)narrow : wide);
}

static int64_t signed_value(const struct argument_event *argument)
{
    uint64_t sign = UINT64_C(1) << (8 * argument->size - 1);
    return (int64_t)((argument->value.address ^ sign) - sign);
}

/* As a float, such an int would be denormal or NaN, and no allocation lies that low. */
char *argument_as_integer(const char *type, const struct argument_event *argument)
{
    if (!argument->size || argument->size == sizeof(uint16_t) ||
        argument->size > sizeof(uint64_t) || argument->value.kind > MEMORY_NULL ||
        type_is_number(type) || type_is_pointer(type))
        return NULL;
    int64_t limit = INT64_C(1) << (argument->size == sizeof(uint64_t) ? 40 : 23);
    int64_t number = signed_value(argument);
    return number > -limit && number < limit ? alloc_format("%" PRId64, number) : NULL;
}

char *argument_value(const char *type, const struct argument_event *argument)
{
    uint64_t bits = argument->value.address;
    if (argument->size > sizeof bits || argument->size == 0)
        return alloc_format("{%s}", counted(argument->size, "byte", "bytes").text);
    const struct known_type *known = type_named(type, strlen(type));
    switch (known ? known->form : OPAQUE) {
    case SIGNED:
        return alloc_format("%" PRId64, signed_value(argument));
    case UNSIGNED:
        return alloc_format("%" PRIu64, bits);
    case REAL:
        return real_value(bits, argument->size);
    default:
        return alloc_format("0x%" PRIx64, bits);
    }
}

unsigned pointee_size(const char *type)
{
    if (!type_is_pointer(type))
        return 0;
    size_t length = strcspn(type, "*");
    for (const char *const *word = (const char *[]){" volatile", " const", NULL}; *word; word++)
        if (length > strlen(*word) && starts_with(type + length - strlen(*word), *word))
            length -= strlen(*word);
    const struct known_type *known = type_named(type, length);
    return strchr(type, '*') != strrchr(type, '*') ? sizeof(void *) : known ? known->size : 0;
}

bool type_is_number(const char *type)
{
    return type_named(type, strlen(type));
}
