/* The closing summary, for one process or many. */
#pragma once

#include "present/describe.h"

struct totals {
    uint64_t processes, launches, syncs, errors, warnings, suppressed;
    uint64_t dropped_events, printf_capacity;
    struct printf_figures printf;
    uint32_t checks_run, checks_missed; /* enum check: by some process that launched */
    struct check_counts checked;
};

void totals_add_process(struct totals *totals, const struct diagnosis *diagnosis);
void totals_add_finding(struct totals *totals, const struct finding *finding, bool suppressed);

/* Whether the findings fail the run, by fail-on. */
bool severity_fails(enum severity severity, const struct options *options);
bool totals_fail(const struct totals *totals, const struct options *options);

/* "launchtrace: 8 launches, 2 syncs, 1 error, 0 warnings", after printf's totals and what was
 * checked. `check_all` is how the reader would ask for every check. */
void totals_summary(struct text *out, const struct totals *totals, const char *check_all);
