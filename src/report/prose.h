/* What the text and HTML reports both say about processes. */
#pragma once

#include "report/report.h"

/* Shortened to fit a line. */
void describe_command(struct text *out, const struct catalog *catalog);

/* Whole indented lines: which processes had the finding, and how often. */
void describe_origin(struct text *out, const struct report *report, const struct entry *entry);

/* Whole lines: the tracer's remarks, incomplete traces and missing binaries. */
void describe_caveats(struct text *out, const struct report *report);
