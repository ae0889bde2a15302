/* Reads a trace of any format, as today's events in their order. The file may be damaged, or still
 * being written. */
#pragma once

#include "trace/events.h"
#include "trace/input.h"

struct trace_reader {
    struct trace_input input;
    struct chunk_reader *chunks; /* one of these two, once reading has begun */
    struct format1_reader *format1;
};

/* Takes over `file`. Returns false, with a problem, if it holds no trace that can be read.
 * The reader must be closed either way. */
bool trace_reader_open(struct trace_reader *reader, FILE *file);

/* Returns a well-formed event that lasts until the next call, or null at the end. */
const struct event *trace_reader_next(struct trace_reader *reader);

void trace_reader_rewind(struct trace_reader *reader);
void trace_reader_close(struct trace_reader *reader);
