/* Merges a trace's chunks by ticket. It holds about one chunk for each thread that was writing. */
#pragma once

#include "trace/events.h"
#include "trace/input.h"

struct chunk_reader *chunk_reader_open(struct trace_input *input);
const struct event *chunk_reader_next(struct chunk_reader *reader, struct trace_input *input);
void chunk_reader_close(struct chunk_reader *reader);
