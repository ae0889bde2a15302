/* Reads a trace as a stream, in constant memory. The file may be damaged, or still growing. */
#pragma once

#include "trace/events.h"
#include "trace/file.h"

#include <stdbool.h>
#include <stdio.h>

struct trace_reader {
    FILE *file;
    struct trace_header header;
    char *buffer;
    size_t next, filled;
    uint64_t offset; /* in the file, of the next event */
    bool saw_end;
    char problem[160]; /* why reading stopped early; empty if it did not */
};

/* Takes over `file`. Returns false, with a problem, if it holds no trace that can be read.
 * The reader must be closed either way. */
bool trace_reader_open(struct trace_reader *reader, FILE *file);

/* Returns a well-formed event that lasts until the next call, or null at the end. */
const struct event *trace_reader_next(struct trace_reader *reader);

/* Goes back to the first event, in a file that can seek. */
void trace_reader_rewind(struct trace_reader *reader);

void trace_reader_close(struct trace_reader *reader);
