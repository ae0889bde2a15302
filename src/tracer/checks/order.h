/* Which work is sure to come before which, by the program's calls alone and whatever the timing.
 * In any doubt, work counts as ordered. */
#pragma once

#include "tracer/model/stream.h"

enum {
    CLOCK_STREAMS = 16
};

/* The work that is known to be over at some point. Ticks count all work, as it is submitted. */
struct clock {
    uint64_t floor; /* everything up to this tick, and: */
    struct {
        uint64_t stream, tick;
    } latest[CLOCK_STREAMS];
};

bool clock_covers(const struct clock *clock, uint32_t stream, uint64_t tick);

/* Returns the tick of the stream's new work, and gives what comes before it. */
uint64_t order_submit(const struct stream *stream, struct clock *before);

/* For work that may wait for something which is submitted later, such as a value. */
void order_note_hold(struct stream_ref stream, uint64_t sequence);

/* Until all of that has finished, new work may well run after later work. */
bool order_is_held(void);

void order_record_event(const struct stream *stream, CUevent event);

/* The event is null if it is not certain where it was recorded. */
void order_wait_for_event(const struct stream *stream, CUevent event);

/* The host knows, or may learn, that the stream's work so far is over. Null stands for all streams.
 */
void order_tell_host(const struct stream *stream);
