#include "trace/reader.h"

#include "base/alloc.h"
#include "trace/schema.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    BUFFER_SIZE = EVENT_MAX_SIZE + EVENT_WORD
};

__attribute__((format(printf, 2, 3))) static void stop(struct trace_reader *reader,
                                                       const char *format, ...)
{
    if (reader->problem[0])
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reader->problem, sizeof reader->problem, format, arguments);
    va_end(arguments);
}

static bool have(struct trace_reader *reader, size_t size)
{
    size_t left = reader->filled - reader->next;
    if (left >= size)
        return true;
    memmove(reader->buffer, reader->buffer + reader->next, left);
    reader->next = 0;
    reader->filled = left + fread(reader->buffer + left, 1, BUFFER_SIZE - left, reader->file);
    if (ferror(reader->file))
        stop(reader, "cannot be read: %s", strerror(errno));
    return reader->filled >= size;
}

static const void *take(struct trace_reader *reader, size_t size)
{
    const void *bytes = reader->buffer + reader->next;
    reader->next += size;
    reader->offset += size;
    return bytes;
}

bool trace_reader_open(struct trace_reader *reader, FILE *file)
{
    *reader = (struct trace_reader){.file = file, .buffer = alloc_resized(NULL, BUFFER_SIZE)};
    struct trace_header *header = &reader->header;
    bool whole = have(reader, sizeof *header);
    size_t compared = reader->filled < sizeof header->magic ? reader->filled : sizeof header->magic;
    if (reader->filled == 0)
        stop(reader, "is empty");
    else if (memcmp(reader->buffer, TRACE_MAGIC, compared) != 0)
        stop(reader, "is not a launchtrace trace");
    else if (!whole)
        stop(reader, "is cut short inside its header");
    if (reader->problem[0])
        return false;

    memcpy(header, take(reader, sizeof *header), sizeof *header);
    if (header->version == 0)
        stop(reader, "has a damaged header");
    else if (header->version > TRACE_VERSION)
        stop(reader, "has format version %u, and this launchtrace reads up to %d: use a newer one",
             header->version, TRACE_VERSION);
    return !reader->problem[0];
}

/* A process that died leaves zeros, after at most one event without its head. One that ran its
 * exit handlers wrote an end event first, so without one its trace has lost a piece. */
static const struct event *end_at_zeros(struct trace_reader *reader)
{
    if ((reader->header.flags & TRACE_CLOSED) && !reader->saw_end)
        stop(reader, "is damaged at byte %" PRIu64, reader->offset);
    return NULL;
}

const struct event *trace_reader_next(struct trace_reader *reader)
{
    if (reader->problem[0])
        return NULL;
    if (have(reader, sizeof(struct event))) {
        struct event head;
        memcpy(&head, reader->buffer + reader->next, sizeof head);
        reader->saw_end |= head.type == EVENT_END;
        if (head.type == 0 && head.words == 0)
            return end_at_zeros(reader);
        if (have(reader, event_size(&head))) {
            if (event_is_well_formed((const struct event *)(reader->buffer + reader->next)))
                return take(reader, event_size(&head));
            stop(reader, "is damaged at byte %" PRIu64, reader->offset);
        }
    }
    if (reader->next < reader->filled ||
        ((reader->header.flags & TRACE_CLOSED) && !reader->saw_end))
        stop(reader, "is cut short at byte %" PRIu64, reader->offset);
    return NULL;
}

void trace_reader_rewind(struct trace_reader *reader)
{
    *reader = (struct trace_reader){reader->file, reader->header, reader->buffer,
                                    .offset = sizeof reader->header};
    clearerr(reader->file);
    if (fseek(reader->file, sizeof reader->header, SEEK_SET) != 0)
        stop(reader, "cannot be read: %s", strerror(errno));
}

void trace_reader_close(struct trace_reader *reader)
{
    fclose(reader->file);
    free(reader->buffer);
    reader->file = NULL;
    reader->buffer = NULL;
}
