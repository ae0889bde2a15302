/* A lane takes the events of one thread, or of a few, to a chunk of the trace file and to the
 * analyst. One more takes the events that the size limit never drops. */
#pragma once

#include "trace/events.h"
#include "trace/file.h"

/* What the journal has counted so far. The ticket is that of the latest event. */
struct horizon lanes_totals(void);
uint64_t lanes_count_sync(void);

void lanes_start(void);

enum lane_news {
    LANE_HAS_BATCH = 1, /* enough has gathered to wake the analyst */
    LANE_WANTS_SPARE = 2,
    LANE_LOST_FILE = 4,
};

/* Gives the event its ticket. Unless `number` is null it points into the event, and gets the next
 * launch number in the same step. Returns enum lane_news. */
unsigned lane_write(const struct event *event, uint64_t *number, bool is_kept);

/* As a thread ends, so that the next can have its lane. It may still write. */
void lane_leave(void);

/* The bytes of the chunks that have been filled so far. */
uint64_t lanes_filled_bytes(void);

/* Whether this thread's chunk is over a quarter full, and has no successor yet. */
bool lane_will_need_spare(void);

/* After that or LANE_WANTS_SPARE, with no lock held. It is for the thread that wrote, since the
 * tracer's own would have to start another to open the file. */
void lane_reserve_spare(void);

/* Does the rest of the file's work for the threads that write. For one thread at a time. */
void lanes_tend(void);

/* Gives the events that are new, in ticket order. For one thread at a time, and `consume` may write
 * more for the next call. */
void lanes_drain(void (*consume)(const struct event *event));

/* Waits for the writes that are under way. From then on, only CLASS_AFTER_END is written. */
void lanes_end(void);

void lanes_forget(void);
