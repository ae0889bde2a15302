/* Writes a trace through a shared mapping, so that the file is valid whenever the process dies.
 * It holds no descriptor between calls: a program may close any descriptor and reuse its number.
 * Functions that return int give 0 or an errno value. */
#pragma once

#include "trace/events.h"
#include "trace/file.h"

#include <stddef.h>
#include <sys/types.h>

struct trace_writer {
    char *path; /* null when not open */
    dev_t device;
    ino_t inode;
    struct trace_header *header;
    char *window;
    uint64_t window_offset, window_size;
    uint64_t size;  /* of the header and all events */
    uint64_t limit; /* appending beyond it fails with EOVERFLOW */
};

/* Fails with EEXIST rather than touch a file or link that is already there. */
int trace_writer_open(struct trace_writer *writer, const char *path, uint64_t limit);
int trace_writer_append(struct trace_writer *writer, const struct event *event);

/* Trims the reserved space. It reports a file that was removed or replaced meanwhile. */
int trace_writer_close(struct trace_writer *writer);

/* Closes the trace with a mark that events are missing. That needs no space or descriptor. */
void trace_writer_abandon(struct trace_writer *writer);

/* Moves the file to `path`, over whatever is there. */
int trace_writer_rename(struct trace_writer *writer, const char *path);
