#include "base/text.h"

#include "base/alloc.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void make_room(struct text *text, size_t extra)
{
    size_t needed = text->length + extra + 1;
    if (text->bytes && needed <= text->capacity)
        return;
    text->bytes = alloc_resized(text->bytes, 2 * needed);
    text->capacity = 2 * needed;
}

void text_add_bytes(struct text *text, const char *bytes, size_t length)
{
    make_room(text, length);
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void text_add(struct text *text, const char *string)
{
    text_add_bytes(text, string, strlen(string));
}

void text_format(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    make_room(text, (size_t)length);
    va_start(arguments, format);
    vsnprintf(text->bytes + text->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    text->length += (size_t)length;
}

/* Returns the length of the character, or 0 if it is not valid UTF-8. The C library's decoder
 * follows the locale, which belongs to the traced program. */
static size_t decode_utf8(const unsigned char *bytes, uint32_t *code)
{
    static const uint32_t SMALLEST[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < SMALLEST[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_printable(uint32_t code)
{
    bool control = code < 0x20 || (code >= 0x7f && code <= 0x9f);
    bool reorders_text = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    bool forbidden_in_xml = code == 0xfffe || code == 0xffff;
    return !control && !reorders_text && !forbidden_in_xml;
}

static void add_escaped(struct text *text, const char *string, bool printable_only)
{
    while (*string) {
        uint32_t code;
        size_t length = decode_utf8((const unsigned char *)string, &code);
        if (length && (!printable_only || is_printable(code))) {
            text_add_bytes(text, string, length);
            string += length;
        } else {
            text_format(text, "\\x%02x", (unsigned char)*string++);
        }
    }
}

void text_add_utf8(struct text *text, const char *string)
{
    add_escaped(text, string, false);
}

void text_add_printable(struct text *text, const char *string)
{
    add_escaped(text, string, true);
}

const char *text_string(const struct text *text)
{
    return text->bytes ? text->bytes : "";
}

void text_truncate(struct text *text, size_t length)
{
    if (length < text->length) {
        text->length = length;
        text->bytes[length] = '\0';
    }
}

char *text_take(struct text *text)
{
    char *string = text->bytes ? text->bytes : alloc_string("");
    *text = (struct text){0};
    return string;
}

void text_free(struct text *text)
{
    free(text->bytes);
    *text = (struct text){0};
}

struct phrase grouped(uint64_t number)
{
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, number);
    struct phrase phrase = {{0}};
    char *next = phrase.text;
    for (int i = 0; i < count; i++) {
        if (i && (count - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return phrase;
}

struct phrase counted(uint64_t number, const char *one, const char *many)
{
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.30s %s", grouped(number).text,
             number == 1 ? one : many);
    return phrase;
}

/* Integer arithmetic keeps the program's locale from changing the decimal point. */
static struct phrase in_tenths(uint64_t amount, uint64_t unit, const char *unit_name)
{
    struct phrase phrase;
    uint64_t tenths = amount % unit * 10 / unit;
    if (tenths)
        snprintf(phrase.text, sizeof phrase.text, "%" PRIu64 ".%" PRIu64 " %s", amount / unit,
                 tenths, unit_name);
    else
        snprintf(phrase.text, sizeof phrase.text, "%" PRIu64 " %s", amount / unit, unit_name);
    return phrase;
}

struct phrase ordinal(uint64_t number)
{
    static const char *const ENDINGS[] = {"th", "st", "nd", "rd"};
    bool is_regular = number % 10 > 3 || number % 100 / 10 == 1;
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.40s%s", grouped(number).text,
             ENDINGS[is_regular ? 0 : number % 10]);
    return phrase;
}

struct phrase byte_size(uint64_t bytes)
{
    static const char *const UNITS[] = {"KiB", "MiB", "GiB", "TiB"};
    for (int i = 4; i > 0; i--)
        if (bytes >> (10 * i))
            return in_tenths(bytes, 1ULL << (10 * i), UNITS[i - 1]);
    return counted(bytes, "byte", "bytes");
}

struct phrase duration(uint64_t nanoseconds)
{
    if (nanoseconds >= 1000000000)
        return in_tenths(nanoseconds, 1000000000, "s");
    if (nanoseconds >= 1000000)
        return in_tenths(nanoseconds, 1000000, "ms");
    return in_tenths(nanoseconds, 1000, "us");
}

struct phrase cuda_version(unsigned version)
{
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%u.%u", version / 1000, version % 1000 / 10);
    return phrase;
}

char *with_plain_spaces(const char *string)
{
    struct text plain = {0};
    for (const char *found; (found = strstr(string, "\xc2\xa0")); string = found + 2)
        text_format(&plain, "%.*s ", (int)(found - string), string);
    text_add(&plain, string);
    return text_take(&plain);
}

bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *string, const char *suffix)
{
    size_t length = strlen(string), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(string + length - suffix_length, suffix) == 0;
}

const char *file_name_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
