/* Takes a process's events through the rules and the log. The same code runs inside a traced
 * process and under `report`. */
#pragma once

#include "present/log.h"

/* Its owner fills in the members above `log`. */
struct analyst {
    struct diagnosis *diagnosis;
    const struct view *view;
    void (*on_line)(struct analyst *analyst, const char *line);
    void (*on_finding)(struct analyst *analyst, size_t index); /* once for each, in order */
    struct event_log log;
    size_t findings_told;
};

/* Returns false for a definition that does not fit the earlier ones. */
bool analyst_feed(struct analyst *analyst, const struct event *event);

/* For findings that no event has raised, such as those of diagnosis_finish. */
void analyst_tell_new_findings(struct analyst *analyst);
