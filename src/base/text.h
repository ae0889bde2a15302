/* A growing string, and the ways in which numbers and users' text enter it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A zeroed text is empty. */
struct text {
    char *bytes;
    size_t length, capacity;
};

void text_add_bytes(struct text *text, const char *bytes, size_t length);
void text_add(struct text *text, const char *string);
__attribute__((format(printf, 2, 3))) void text_format(struct text *text, const char *format, ...);

/* Adds valid UTF-8 only: other bytes become \xNN. */
void text_add_utf8(struct text *text, const char *string);

/* As text_add_utf8, and also escapes whatever could steer a terminal or break a line. */
void text_add_printable(struct text *text, const char *string);

const char *text_string(const struct text *text);
void text_truncate(struct text *text, size_t length);

/* Empties the text and hands its string to the caller, who frees it. */
char *text_take(struct text *text);
void text_free(struct text *text);

/* Returned by value, so that several can be arguments of one call. */
struct phrase {
    char text[96];
};

/* "8,650,752" */
struct phrase grouped(uint64_t number);
/* "1 launch", "2,048 launches" */
struct phrase counted(uint64_t number, const char *one, const char *many);
/* "1st", "12th", "1,023rd" */
struct phrase ordinal(uint64_t number);
/* "640 bytes", "48 KiB", "1.5 GiB" */
struct phrase byte_size(uint64_t bytes);
/* "12 us", "3.4 ms", "1.2 s" */
struct phrase duration(uint64_t nanoseconds);
/* "12.4" for 12040 */
struct phrase cuda_version(unsigned version);

/* A copy, which the caller frees, with a space for each no-break space. */
char *with_plain_spaces(const char *string);

bool starts_with(const char *string, const char *prefix);
bool ends_with(const char *string, const char *suffix);
const char *file_name_of(const char *path);
