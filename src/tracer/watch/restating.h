/* The size limit drops old routine events. This writes again what still matters of them: the
 * work that has not finished, the counts of failures, and printf's totals. */
#pragma once

void restate_if_due(void);

/* Records the last progress. Near the limit it restates too, so that the live log
 * and a report judge the same unfinished work. */
void restate_at_end(void);
