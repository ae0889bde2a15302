#include "trace/input.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

void input_stop(struct trace_input *input, const char *format, ...)
{
    if (input->problem[0])
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(input->problem, sizeof input->problem, format, arguments);
    va_end(arguments);
}

void input_is_damaged(struct trace_input *input)
{
    input_stop(input, "is damaged at byte %" PRIu64, input->offset);
}

void input_is_cut_short(struct trace_input *input)
{
    input_stop(input, "is cut short at byte %" PRIu64, input->offset);
}

size_t input_read(struct trace_input *input, void *bytes, size_t size)
{
    size_t count = fread(bytes, 1, size, input->file);
    if (ferror(input->file))
        input_stop(input, "cannot be read: %s", strerror(errno));
    return count;
}

size_t input_read_at(struct trace_input *input, uint64_t offset, void *bytes, size_t size)
{
    return fseeko(input->file, (off_t)offset, SEEK_SET) == 0 ? input_read(input, bytes, size) : 0;
}
