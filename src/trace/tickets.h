/* Runs of events with their tickets, as chunks hold them. A ticket is an event's place among all
 * those of its process, so runs from many threads can be merged again. */
#pragma once

#include "trace/events.h"

#include <stddef.h>

/* The most that run_put can need for the event. */
static inline size_t run_room_for(const struct event *event)
{
    return sizeof(struct ticket_event) + event_size(event);
}

/* `last` is the ticket of the run's last event, or 0 at its start. Returns the bytes written. */
size_t run_put(char *place, uint64_t *last, uint64_t ticket, const struct event *event);

struct cursor {
    const struct event *event; /* well formed; null at the end */
    uint64_t ticket;
    const char *next, *end; /* where it is damaged, `next` stays short of `end` */
};

/* `last` is the ticket before the first event. */
struct cursor cursor_at(const char *bytes, size_t size, uint64_t last);

/* Passes over the events that a reader may skip. */
void cursor_advance(struct cursor *cursor);
