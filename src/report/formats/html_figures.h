/* The drawings in an HTML report. */
#pragma once

#include "report/report.h"

/* A lane for each stream in the entry's scene. Writes nothing if it has none. */
void html_lanes(FILE *out, const struct entry *entry);

/* The printf buffer's fill over time. The process's activity must have fills. */
void html_fill_chart(FILE *out, const struct process *process);
