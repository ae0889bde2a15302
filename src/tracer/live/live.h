/* The analyst inside the traced process, and what it prints. */
#pragma once

#include <stddef.h>

/* After each job: catches the analyst up, if this thread's events call for it. */
void live_serve_thread(void);

/* Records the end, draws the last conclusions, closes the trace and queues the summary. */
void live_finish(int status);

/* Marks the trace as abandoned and says so. It neither allocates nor takes a lock. */
void live_give_up(const char *reason);

/* These two are about the findings that fail the run, and the count takes no lock. The caller frees
 * the text, which is null if there are none from `first` on. */
long live_count(void);
char *live_describe(long first);

/* Of any finding, suppressed or not, as launchtrace_finding_v1 returns it. */
char *live_record(size_t index);

void live_forget(void);
