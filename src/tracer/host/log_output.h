/* Where the live log's text goes. It is queued under the analyst's lock and written outside it, so
 * that a stderr which nobody reads holds up no launch. */
#pragma once

#include "base/text.h"

#include <sys/stat.h>

/* Call it first of all, where descriptor 2 is not the program's stderr. */
void log_output_avoid_stderr(void);

/* The pattern is a log-file, or null for stderr. Returns whether the log goes to stderr. */
bool log_output_open(const char *pattern, struct text *problems);
void log_output_forget(void);

/* The analyst calls these. Routine text is dropped while much is waiting. */
void log_output_add(const char *text);
void log_output_add_routine(const char *text);

/* Zeroed if text that is added now may never get there. */
struct stat log_output_file(void);

/* The rest take no lock. */

void log_output_flush(void);

/* Waits longer for a slow reader. */
void log_output_flush_at_end(void);

/* Goes past the queue, and does not allocate. */
void log_output_write(const char *text);
