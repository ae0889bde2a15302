/* This process's trace file, if the options ask for one. Needs the tracer's lock.
 * A function that fails returns the reason, which the caller frees, and writing then stops. */
#pragma once

#include "trace/events.h"

char *trace_file_open(const char *host);
char *trace_file_append(const struct event *event);
char *trace_file_close(void);
void trace_file_abandon(void);
void trace_file_forget(void);
