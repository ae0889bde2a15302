/* What findings rest on, written so that no finding depends on the size limit: each failure's
 * first time and its count, and lists of suspects. */
#pragma once

#include "base/id_table.h"
#include "trace/queue.h"

/* Null ends the label. */
void record_label(const char *text);
uint32_t current_label(void);

/* Failures of one type with the same cause, under the same label, raise the same finding. */
struct cause {
    uint64_t words[6];
};

/* So that a repeat can do without its costly details. */
bool failure_is_new(enum event_type type, struct cause cause);

/* Fills in the event's tally, and records it. `number` is as for record_launch, or null. Returns
 * the failure's id. */
uint32_t record_failure(struct event *event, struct cause cause, uint64_t *number);

void restate_failures(void);

/* How many pieces of work a list may hold, so that it is a small part of the size limit. */
size_t evidence_room(void);

/* Takes enum suspects_flag. It folds the list to fit. */
void record_suspects(enum suspicion suspicion, struct work_list *list, uint32_t flags);

void evidence_forget(void);
