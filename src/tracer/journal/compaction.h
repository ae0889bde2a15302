/* Keeps a trace under its size limit. */
#pragma once

#include "trace/writer.h"

/* Replaces the trace by one that holds its definitions, a checkpoint for its oldest events, and
 * its latest events. The file is whole at every moment. Returns 0 or an errno value. */
int compact_trace(struct trace_writer *writer);
