/* A trace file is this header, then events, then the end of the file or zero bytes. */
#pragma once

#include <stdint.h>

#define TRACE_MAGIC "\x89LTRACE\n"
#define TRACE_SUFFIX ".ltrace"

enum {
    TRACE_VERSION = 2
};

enum trace_flag {
    TRACE_ABANDONED = 1, /* the process went on, but its events could not be written */
    TRACE_CLOSED = 2,    /* the end event was written */
};

struct trace_header {
    char magic[8];
    uint32_t version;
    uint32_t flags;
};
_Static_assert(sizeof(struct trace_header) == 16, "a new size needs a new format version");
