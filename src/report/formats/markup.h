/* Text inside XML and HTML. */
#pragma once

#include "base/text.h"

#include <stdio.h>
#include <string.h>

/* For an element or a quoted attribute. The text is already printable, but for line ends. */
static inline void markup_write_bytes(FILE *out, const char *text, size_t length)
{
    for (; length--; text++) {
        if (*text == '&' || *text == '<' || *text == '>' || *text == '"')
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
}

static inline void markup_write(FILE *out, const char *text)
{
    markup_write_bytes(out, text, strlen(text));
}

/* Leaves the text empty. */
static inline void markup_flush(FILE *out, struct text *text)
{
    markup_write(out, text_string(text));
    text_free(text);
}
