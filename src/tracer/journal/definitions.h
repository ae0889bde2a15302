/* The process, and the strings and sites that later events refer to. */
#pragma once

#include "tracer/journal/journal.h"

/* Starts the journal. */
void record_process(uint32_t flags);
bool process_is_recorded(void);

/* The id of this text, which is defined on first use. Null gives 0. */
uint32_t record_string(const char *text);

/* `cache` is the thread's own, or null. */
uint32_t record_site(const struct site *site, struct id_table *cache);

void record_text(enum event_type type, const char *text);

/* `help` may be null. */
void record_not_traced(const char *reason, const char *help);

/* It stands unless a no-driver event follows. */
void record_perhaps_not_traced(const char *reason, const char *help);

void definitions_forget(void);
