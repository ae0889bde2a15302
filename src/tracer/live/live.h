/* What the traced process itself prints. Needs the tracer's lock. */
#pragma once

#include "trace/events.h"

#include <stdbool.h>

void live_log_open(void);
void live_log_forget(void);

void live_log_event(const struct event *event);

/* Shows the findings that are new, and records their frames. */
void live_log_findings(void);

/* Records the frames of notes that came after their findings were shown. */
void live_log_record_late_frames(void);

void live_log_summary(void);

/* These two are about the findings that fail the run, and the count needs no lock. The caller frees
 * the text, which is null if there are none from `first` on. */
long live_log_count(void);
char *live_log_describe(long first);
