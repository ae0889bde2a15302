#include "trace/chunk_reader.h"

#include "base/array.h"
#include "base/rare.h"
#include "trace/tickets.h"

enum {
    MOST_OPEN = 256
};

struct chunk_start {
    struct chunk_header header;
    struct ticket_event lead;
};

struct listed_chunk {
    struct chunk_start start;
    uint64_t offset;
};

struct open_chunk {
    struct cursor cursor;
    char *bytes;
    uint64_t offset; /* of `bytes` */
    bool is_kept;
};

struct chunk_reader {
    struct horizon horizon;
    ARRAY(struct listed_chunk) listed; /* by first ticket */
    size_t next_listed;
    ARRAY(struct open_chunk) open;
    struct open_chunk *latest; /* whose event was given out */
    struct dropped_event dropped;
    bool must_tell_of_drop, saw_end;
    void (*last_problem)(struct trace_input *); /* told after the events that can be read */
    uint64_t last_problem_offset;
};

static void note_problem(struct chunk_reader *reader, void (*problem)(struct trace_input *),
                         uint64_t offset)
{
    if (!reader->last_problem) {
        reader->last_problem = problem;
        reader->last_problem_offset = offset;
    }
}

static bool makes_sense(const struct chunk_start *start)
{
    const struct chunk_header *header = &start->header;
    return header->size >= sizeof *start && header->size <= LARGEST_CHUNK &&
           header->used <= header->size &&
           (header->used == sizeof *header ||
            (header->used >= sizeof *start && start->lead.head.type == EVENT_TICKET));
}

static void list_chunks(struct chunk_reader *reader, struct trace_input *input, uint64_t end)
{
    struct listed_chunk chunk = {.offset = sizeof(struct ring_header)};
    for (; chunk.offset < end; chunk.offset += chunk.start.header.size) {
        bool is_there = input_read_at(input, chunk.offset, &chunk.start, sizeof chunk.start) ==
                        sizeof chunk.start;
        if (!is_there || !makes_sense(&chunk.start)) {
            note_problem(reader, is_there ? input_is_damaged : input_is_cut_short, chunk.offset);
            return;
        }
        if (chunk.start.header.used > sizeof chunk.start.header)
            ARRAY_APPEND(&reader->listed, chunk);
    }
}

static int by_first_ticket(const void *left, const void *right)
{
    uint64_t a = ((const struct listed_chunk *)left)->start.lead.ticket;
    uint64_t b = ((const struct listed_chunk *)right)->start.lead.ticket;
    return (a > b) - (a < b);
}

struct chunk_reader *chunk_reader_open(struct trace_input *input)
{
    struct chunk_reader *reader = alloc_zeroed(sizeof *reader);
    struct ring_header header = {0};
    if (input_read_at(input, 0, &header, sizeof header) < sizeof header)
        input_stop(input, "is cut short inside its header");
    else
        list_chunks(reader, input, header.end);
    if (reader->listed.count)
        qsort(reader->listed.items, reader->listed.count, sizeof *reader->listed.items,
              by_first_ticket);
    reader->horizon = header.horizon;
    reader->must_tell_of_drop = header.horizon.ticket;
    reader->dropped = (struct dropped_event){
        EVENT_HEAD(EVENT_DROPPED, dropped_event), .events = header.horizon.ticket,
        .launches = header.horizon.launches, .syncs = header.horizon.syncs};
    return reader;
}

/* A process that is still running may have reused the chunk since it was listed. */
static bool is_unchanged(struct trace_input *input, const struct listed_chunk *listed)
{
    struct chunk_start now = {0};
    input_read_at(input, listed->offset, &now, sizeof now);
    return now.lead.ticket == listed->start.lead.ticket;
}

RARE static void open_chunk(struct chunk_reader *reader, struct trace_input *input,
                            const struct listed_chunk *listed)
{
    size_t size = listed->start.header.used - sizeof listed->start.header;
    struct open_chunk chunk = {.bytes = alloc_resized(NULL, size),
                               .offset = listed->offset + sizeof listed->start.header,
                               .is_kept = listed->start.header.flags & CHUNK_KEPT};
    size_t count = input_read_at(input, chunk.offset, chunk.bytes, size);
    if (count < size) {
        reader->last_problem = NULL;
        note_problem(reader, input_is_cut_short, chunk.offset + count);
    }
    chunk.cursor = cursor_at(chunk.bytes, is_unchanged(input, listed) ? count : 0, 0);
    ARRAY_APPEND(&reader->open, chunk);
}

RARE static void close_chunk(struct chunk_reader *reader, struct open_chunk *chunk)
{
    if (chunk->cursor.next < chunk->cursor.end)
        note_problem(reader, input_is_damaged,
                     chunk->offset + (uint64_t)(chunk->cursor.next - chunk->bytes));
    char *bytes = chunk->bytes;
    *chunk = *ARRAY_LAST(&reader->open);
    ARRAY_LAST(&reader->open)->bytes = NULL;
    reader->open.count--;
    free(bytes);
}

static struct open_chunk *earliest_open(struct chunk_reader *reader)
{
    struct open_chunk *earliest = NULL;
    for (size_t i = 0; i < reader->open.count;) {
        struct open_chunk *chunk = &reader->open.items[i];
        if (!chunk->cursor.event) {
            close_chunk(reader, chunk);
            continue;
        }
        if (!earliest || chunk->cursor.ticket < earliest->cursor.ticket)
            earliest = chunk;
        i++;
    }
    return earliest;
}

static struct open_chunk *earliest_of_all(struct chunk_reader *reader, struct trace_input *input)
{
    struct open_chunk *earliest = earliest_open(reader);
    while (reader->next_listed < reader->listed.count) {
        const struct listed_chunk *listed = &reader->listed.items[reader->next_listed];
        if (earliest && listed->start.lead.ticket >= earliest->cursor.ticket)
            break;
        reader->next_listed++;
        if (reader->open.count < MOST_OPEN)
            open_chunk(reader, input, listed);
        else
            note_problem(reader, input_is_damaged, listed->offset);
        earliest = earliest_open(reader);
    }
    return earliest;
}

static void conclude(struct chunk_reader *reader, struct trace_input *input)
{
    if ((input->header.flags & TRACE_CLOSED) && !reader->saw_end)
        note_problem(reader, input_is_damaged, input->offset);
    if (reader->last_problem) {
        input->offset = reader->last_problem_offset;
        reader->last_problem(input);
    }
}

/* The routine events that outlast the horizon in one thread's chunk would lack those of others. */
static struct open_chunk *next_to_give(struct chunk_reader *reader, struct trace_input *input)
{
    struct open_chunk *chunk = reader->latest;
    reader->latest = NULL;
    if (chunk) {
        uint64_t given = chunk->cursor.ticket;
        cursor_advance(&chunk->cursor);
        /* No other chunk can have a ticket in between. */
        if (chunk->cursor.event && chunk->cursor.ticket == given + 1)
            return chunk;
    }
    while ((chunk = earliest_of_all(reader, input)) && !chunk->is_kept &&
           chunk->cursor.ticket <= reader->horizon.ticket)
        cursor_advance(&chunk->cursor);
    return chunk;
}

const struct event *chunk_reader_next(struct chunk_reader *reader, struct trace_input *input)
{
    struct open_chunk *chunk = next_to_give(reader, input);
    if (reader->must_tell_of_drop && (!chunk || chunk->cursor.ticket > reader->horizon.ticket)) {
        reader->must_tell_of_drop = false;
        return &reader->dropped.head;
    }
    if (!chunk) {
        conclude(reader, input);
        return NULL;
    }
    const struct event *event = chunk->cursor.event;
    reader->latest = chunk;
    reader->dropped.events -= reader->must_tell_of_drop && reader->dropped.events;
    reader->saw_end |= event->type == EVENT_END;
    input->offset = chunk->offset + (uint64_t)((const char *)event - chunk->bytes);
    return event;
}

void chunk_reader_close(struct chunk_reader *reader)
{
    FOR_EACH (chunk, &reader->open)
        free(chunk->bytes);
    ARRAY_FREE(&reader->open);
    ARRAY_FREE(&reader->listed);
    free(reader);
}
