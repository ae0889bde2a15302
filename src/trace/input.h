/* A trace file that is being read, whatever its format. */
#pragma once

#include "trace/file.h"

#include <stdbool.h>
#include <stdio.h>

struct trace_input {
    FILE *file;
    struct trace_header header;
    uint64_t offset;   /* of the latest event, or of the trouble */
    char problem[160]; /* why reading stopped early; empty if it did not */
};

/* The first problem stands. */
__attribute__((format(printf, 2, 3))) void input_stop(struct trace_input *input, const char *format,
                                                      ...);
void input_is_damaged(struct trace_input *input);
void input_is_cut_short(struct trace_input *input);

/* Return the number of bytes read. */
size_t input_read(struct trace_input *input, void *bytes, size_t size);
size_t input_read_at(struct trace_input *input, uint64_t offset, void *bytes, size_t size);
