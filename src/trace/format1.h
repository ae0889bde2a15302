/* Format 1: one run of events after the header, until the end of the file or four zero bytes. This
 * gives them in today's layout, with the fields that they lacked worked out. */
#pragma once

#include "trace/events.h"
#include "trace/input.h"

struct format1_reader *format1_open(void);
const struct event *format1_next(struct format1_reader *reader, struct trace_input *input);
void format1_close(struct format1_reader *reader);
