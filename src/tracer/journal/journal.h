/* Where the collector puts its events, and how soon the analyst must see them. */
#pragma once

#include "base/id_table.h"
#include "trace/events.h"

/* Opens the trace file. */
void journal_start(const char *host);

/* Nanoseconds since the start. */
uint64_t journal_time(void);

void record(const struct event *event);

/* For an event that is otherwise routine, and that the size limit must not drop. */
void record_kept(const struct event *event);

/* Unless `number` is null, it points into the event, and gets the next launch number. */
void record_launch(const struct event *event, uint64_t *number);

/* Sequence numbers count the work of all streams. */
uint64_t journal_last_sequence(void);
uint64_t journal_take_sequence(void);

uint64_t journal_launches(void);
uint64_t journal_count_sync(void);

/* The thread is about to wait for the GPU, which is the cheapest time to get its next chunk. */
void journal_expect_wait(void);

/* After each job: gets the thread's next chunk, if it is soon to need one. */
void journal_reserve_room(void);

/* The thread is ending. It may still record. */
void journal_leave(void);

/* How much a thread has to do for the analyst, once its job is over. */
enum urgency {
    URGENCY_NONE,
    URGENCY_IF_FREE, /* the tracer's thread is falling behind */
    URGENCY_NOW,     /* there may be a finding, or a line for the log */
};

void journal_raise_urgency(enum urgency urgency);
enum urgency journal_take_urgency(void);

/* Whether the thread has an urgency, or room to reserve. */
bool journal_has_chores(void);

enum log_interest {
    LOG_WANTS_NOTHING,
    LOG_WANTS_NEWS,
    LOG_WANTS_ALL
};

void journal_set_log_interest(enum log_interest interest);

/* After a launch or a sync, so that its line does not come late or get lost in a crash. The key is
 * what the line depends on, and `seen` is the thread's own. Returns whether the thread can do
 * without offering that key again. */
bool journal_offer_to_log(struct id_table *seen, const void *key, size_t size);

/* For the analyst. See lanes_drain. */
void journal_drain(void (*consume)(const struct event *event));

/* For the tracer's thread: returns once there is work for it, or at the latest at this time. */
void journal_wait(uint64_t until);
void journal_tend(void);

/* Until then, no event can have been dropped. */
bool journal_is_half_full(void);

/* The size limit drops old routine events, so what still matters of them is written again at
 * intervals. This is true for one thread when that is due, which then calls the second. */
bool journal_restating_begins(void);
void journal_restating_ends(void);

/* Writes the end event. Other threads' events are left out from now on. */
void journal_end(int status);

void journal_forget(void);
