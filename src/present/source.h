/* A frame's line of source, where the file is at hand and can still be the one that ran. */
#pragma once

#include "symbols/frames.h"

/* `binary` is what the file was compiled into, or empty for Python. The caller frees the line,
 * which is trimmed and may be null. */
char *source_line(const struct view *view, const struct frame *frame, const char *binary);
