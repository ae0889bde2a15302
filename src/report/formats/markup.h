/* Text inside XML and HTML. */
#pragma once

#include <stdio.h>

/* For an element or a quoted attribute. The text is already printable, but for line ends. */
static inline void markup_write(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '&' || *text == '<' || *text == '>' || *text == '"')
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
}
