#include "trace/tickets.h"

#include "trace/schema.h"

#include <string.h>

size_t run_put(char *place, uint64_t *last, uint64_t ticket, const struct event *event)
{
    size_t lead = 0;
    if (!*last || ticket - *last > UINT8_MAX) {
        *last = ticket - 1;
        *(struct ticket_event *)place =
            (struct ticket_event){EVENT_HEAD(EVENT_TICKET, ticket_event), .ticket = *last};
        lead = sizeof(struct ticket_event);
    }
    struct event *copy = memcpy(place + lead, event, event_size(event));
    copy->gap = (uint8_t)(ticket - *last);
    *last = ticket;
    return lead + event_size(event);
}

static bool can_be_read(const struct event *event, size_t room)
{
    if (room < EVENT_WORD || !event->words || event_size(event) > room)
        return false;
    const struct event_schema *schema = event_schema(event->type);
    return schema ? event_is_well_formed(event) && !(schema->classes & CLASS_FORMAT_1)
                  : event->type >= EVENT_FIRST_SKIPPABLE;
}

void cursor_advance(struct cursor *cursor)
{
    cursor->event = NULL;
    while (!cursor->event &&
           can_be_read((const struct event *)cursor->next, (size_t)(cursor->end - cursor->next))) {
        const struct event *event = (const struct event *)cursor->next;
        cursor->next += event_size(event);
        cursor->ticket += event->gap;
        if (event->type == EVENT_TICKET)
            cursor->ticket = ((const struct ticket_event *)event)->ticket;
        else if (event_schema(event->type))
            cursor->event = event;
    }
}

struct cursor cursor_at(const char *bytes, size_t size, uint64_t last)
{
    struct cursor cursor = {.ticket = last, .next = bytes, .end = bytes + size};
    cursor_advance(&cursor);
    return cursor;
}
