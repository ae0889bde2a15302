#include "trace/format1.h"

#include "base/alloc.h"
#include "base/map.h"
#include "trace/format1_events.h"
#include "trace/printf_figures.h"
#include "trace/schema.h"

#include <stdlib.h>
#include <string.h>

enum {
    BUFFER_SIZE = (UINT16_MAX + 1) * EVENT_WORD
};

/* The events that have grown since. */
static const size_t OLD_SIZES[EVENT_TYPE_END] = {
    [EVENT_STACK] = 16,        [EVENT_REFUSAL] = 136,   [EVENT_SYNC] = 48,
    [EVENT_PRINTF_DRAIN] = 40, [EVENT_STALL] = 24,      [EVENT_CAPTURE_ESCAPE] = 72,
    [EVENT_API_ERROR] = 136,   [EVENT_ERROR_READ] = 32, [EVENT_FORKED_USE] = 32};

struct unread_error {
    int32_t error;
    uint32_t failure;
};

struct format1_reader {
    char *buffer;
    size_t next, filled;
    uint64_t offset; /* in the file, of the next event */
    bool saw_end;
    uint64_t syncs;
    uint32_t failures, nodes;
    struct map printf_positions; /* context -> struct printf_position */
    struct map unread_errors;    /* thread -> struct unread_error */
    uint64_t grown[EVENT_MAX_SIZE / EVENT_WORD];
};

struct format1_reader *format1_open(void)
{
    struct format1_reader *reader = alloc_zeroed(sizeof *reader);
    reader->buffer = alloc_resized(NULL, BUFFER_SIZE);
    reader->offset = sizeof(struct trace_header);
    return reader;
}

static bool have(struct format1_reader *reader, struct trace_input *input, size_t size)
{
    size_t left = reader->filled - reader->next;
    if (left >= size)
        return true;
    memmove(reader->buffer, reader->buffer + reader->next, left);
    reader->next = 0;
    reader->filled = left + input_read_at(input, reader->offset + left, reader->buffer + left,
                                          BUFFER_SIZE - left);
    return reader->filled >= size;
}

/* The type had 16 bits. */
static bool is_well_formed(const struct event *event)
{
    if (event->gap || event->type > EVENT_FINDING_TEXT)
        return false;
    return OLD_SIZES[event->type] ? event_size(event) >= OLD_SIZES[event->type]
                                  : event_is_well_formed(event);
}

/* A process that died leaves zeros, after at most one event without its head. One that ran its exit
 * handlers wrote an end event first, so without one its trace has lost a piece. */
static struct event *take(struct format1_reader *reader, struct trace_input *input)
{
    input->offset = reader->offset;
    bool lacks_end = (input->header.flags & TRACE_CLOSED) && !reader->saw_end;
    bool has_head = have(reader, input, sizeof(struct event));
    struct event head =
        has_head ? *(const struct event *)(reader->buffer + reader->next) : (struct event){0};
    if (!has_head || !have(reader, input, event_size(&head))) {
        if (reader->next < reader->filled || lacks_end)
            input_is_cut_short(input);
        return NULL;
    }
    struct event *event = (struct event *)(reader->buffer + reader->next);
    if (!is_well_formed(event)) {
        if (head.type || head.gap || head.words || lacks_end)
            input_is_damaged(input);
        return NULL;
    }
    reader->saw_end |= head.type == EVENT_END;
    reader->next += event_size(event);
    reader->offset += event_size(event);
    return event;
}

static struct event *grow(struct format1_reader *reader, const struct event *old)
{
    size_t old_size = OLD_SIZES[old->type], size = event_schema(old->type)->size;
    struct event *event = memcpy(memset(reader->grown, 0, size), old, old_size);
    if (old->type == EVENT_STACK) {
        size_t bytes = event_size(old) - old_size, most = MOST_STACK_FRAMES * sizeof(uint64_t);
        bytes = bytes < most ? bytes : most;
        memcpy((char *)event + size, (const char *)old + old_size, bytes);
        size += bytes;
    }
    event->words = (uint16_t)(size / EVENT_WORD);
    return event;
}

/* Only a failure that can be read needs an id, and each counts as a new one. */
static void note_readable(struct format1_reader *reader, struct tally *tally, uint32_t thread,
                          int32_t error)
{
    *tally = (struct tally){.failure = ++reader->failures, .count = 1};
    *MAP_INSERT(&reader->unread_errors, thread, struct unread_error) =
        (struct unread_error){error, tally->failure};
}

static void find_failure(struct format1_reader *reader, struct error_read_event *read)
{
    struct unread_error *unread = MAP_FIND(&reader->unread_errors, read->origin.thread);
    read->failure = unread && unread->error == read->error ? unread->failure : 0;
    if (read->failure)
        map_remove(&reader->unread_errors, unread);
}

static struct printf_position *position_in(struct format1_reader *reader, uint32_t context)
{
    return MAP_INSERT(&reader->printf_positions, context, struct printf_position);
}

static void restore_position(struct format1_reader *reader,
                             const struct printf_position_event *event)
{
    struct printf_position *position = position_in(reader, event->context);
    position->surely_read = event->surely_read;
    position->at_most_read = event->at_most_read;
}

#define AS(type) ((struct type *)event)

static void complete(struct format1_reader *reader, struct event *event)
{
    switch (event->type) {
    case EVENT_REFUSAL:
        if (AS(refusal_event)->readable)
            note_readable(reader, &AS(refusal_event)->tally, AS(refusal_event)->launch.thread,
                          AS(refusal_event)->error);
        break;
    case EVENT_API_ERROR:
        if (AS(api_error_event)->readable)
            note_readable(reader, &AS(api_error_event)->tally, AS(api_error_event)->origin.thread,
                          AS(api_error_event)->error);
        break;
    case EVENT_ERROR_READ:
        find_failure(reader, AS(error_read_event));
        break;
    case EVENT_SYNC:
        AS(sync_event)->number = ++reader->syncs;
        break;
    case EVENT_CHECKPOINT:
        reader->syncs = AS(checkpoint_event)->syncs;
        break;
    case EVENT_GRAPH:
        AS(graph_event)->base = reader->nodes = 0;
        break;
    case EVENT_GRAPH_NODE:
        AS(graph_node_event)->index = reader->nodes++;
        break;
    case EVENT_PRINTF_BUFFER:
        position_in(reader, AS(printf_buffer_event)->context)->capacity =
            AS(printf_buffer_event)->capacity;
        break;
    case EVENT_PRINTF_POSITION:
        restore_position(reader, AS(printf_position_event));
        break;
    case EVENT_PRINTF_DRAIN:
        printf_measure(position_in(reader, AS(printf_drain_event)->context),
                       AS(printf_drain_event));
        break;
    default:
        break;
    }
}

const struct event *format1_next(struct format1_reader *reader, struct trace_input *input)
{
    struct event *event = take(reader, input);
    if (!event)
        return NULL;
    event = OLD_SIZES[event->type] ? grow(reader, event) : event;
    complete(reader, event);
    return event;
}

void format1_close(struct format1_reader *reader)
{
    map_clear(&reader->printf_positions);
    map_clear(&reader->unread_errors);
    free(reader->buffer);
    free(reader);
}
