/* Takes each event to the trace file, the rules and the live log. Everything here needs the
 * tracer's lock. */
#pragma once

#include "diagnose/diagnosis.h"

/* Opens the trace and the log, and records the process. */
void recorder_start(uint32_t process_flags);
bool recorder_started(void);

/* Records the end, and prints the summary. */
void recorder_finish(int status);

/* Marks the trace as abandoned and says so, without allocating. */
void recorder_give_up(const char *reason, bool has_lock);

/* In a forked child: lets go of the parent's trace. */
void recorder_forget(void);

void record(const struct event *event);

/* The id of this text, which is defined on first use. Null gives 0. */
uint32_t record_string(const char *text);
uint32_t record_site(const struct site *site);
void record_text(enum event_type type, const char *text);

/* `help` may be null. */
void record_not_traced(const char *reason, const char *help);

/* It stands unless a no-driver event follows. */
void record_perhaps_not_traced(const char *reason, const char *help);

const struct diagnosis *recorded(void);

/* The id that the next definition in one of the catalog's arrays takes. */
#define NEXT_ID(array) ((uint32_t)recorded()->catalog.array.count + 1)

/* Nanoseconds since the recorder started. This one needs no lock. */
uint64_t recorder_time(void);
