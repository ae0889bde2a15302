/* A trace file is a header and then chunks of events. docs/trace-format.md describes it. */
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

/* Every version begins with this. */
struct trace_header {
    char magic[8];
    uint32_t version;
    uint32_t flags;
};
_Static_assert(sizeof(struct trace_header) == 16, "a new size needs a new format version");

/* Routine events up to `ticket` count as dropped, and the totals include at least those. */
struct horizon {
    uint64_t ticket, launches, syncs;
};

struct ring_header {
    struct trace_header trace;
    uint64_t end; /* of the last chunk */
    struct horizon horizon;
    uint64_t reserved[2];
};
_Static_assert(sizeof(struct ring_header) == 64, "a new size needs a new format version");

enum chunk_flag {
    CHUNK_KEPT = 1
};

enum {
    SMALLEST_CHUNK = 4096,
    LARGEST_CHUNK = 1 << 20
};

/* Its events follow, in the order of their tickets, and a ticket event leads them. */
struct chunk_header {
    uint32_t size; /* this and `used` include the header */
    uint32_t used; /* stored after the events that it covers */
    uint32_t flags;
    uint32_t reserved;
};
_Static_assert(sizeof(struct chunk_header) == 16, "a new size needs a new format version");
