#include "trace/reader.h"

#include "trace/chunk_reader.h"
#include "trace/format1.h"

#include <errno.h>
#include <string.h>

static void read_header(struct trace_input *input)
{
    struct trace_header *header = &input->header;
    size_t size = input_read(input, header, sizeof *header);
    if (size == 0)
        input_stop(input, "is empty");
    else if (memcmp(header, TRACE_MAGIC,
                    size < sizeof header->magic ? size : sizeof header->magic) != 0)
        input_stop(input, "is not a launchtrace trace");
    else if (size < sizeof *header)
        input_stop(input, "is cut short inside its header");
    else if (header->version == 0)
        input_stop(input, "has a damaged header");
    else if (header->version > TRACE_VERSION)
        input_stop(input,
                   "has format version %u, and this launchtrace reads up to %d: use a newer one",
                   header->version, TRACE_VERSION);
}

/* Chunks are not read in the order in which they lie. */
static void copy_pipe(struct trace_input *input)
{
    FILE *copy = tmpfile();
    char bytes[BUFSIZ];
    bool is_whole = copy && fwrite(&input->header, sizeof input->header, 1, copy);
    for (size_t size; is_whole && (size = input_read(input, bytes, sizeof bytes));)
        is_whole = fwrite(bytes, size, 1, copy);
    if (!is_whole || fflush(copy) != 0)
        input_stop(input, "cannot be copied to a temporary file: %s", strerror(errno));
    if (copy) {
        fclose(input->file);
        input->file = copy;
    }
}

bool trace_reader_open(struct trace_reader *reader, FILE *file)
{
    *reader = (struct trace_reader){.input.file = file};
    read_header(&reader->input);
    if (!reader->input.problem[0] && ftello(file) < 0)
        copy_pipe(&reader->input);
    return !reader->input.problem[0];
}

const struct event *trace_reader_next(struct trace_reader *reader)
{
    struct trace_input *input = &reader->input;
    if (input->problem[0])
        return NULL;
    if (input->header.version == 1) {
        reader->format1 = reader->format1 ? reader->format1 : format1_open();
        return format1_next(reader->format1, input);
    }
    reader->chunks = reader->chunks ? reader->chunks : chunk_reader_open(input);
    return chunk_reader_next(reader->chunks, input);
}

static void stop_reading(struct trace_reader *reader)
{
    if (reader->format1)
        format1_close(reader->format1);
    if (reader->chunks)
        chunk_reader_close(reader->chunks);
    reader->format1 = NULL;
    reader->chunks = NULL;
}

void trace_reader_rewind(struct trace_reader *reader)
{
    stop_reading(reader);
    reader->input.problem[0] = '\0';
    clearerr(reader->input.file);
}

void trace_reader_close(struct trace_reader *reader)
{
    stop_reading(reader);
    fclose(reader->input.file);
    reader->input.file = NULL;
}
