/* The files that reports go to. */
#pragma once

#include "report/report.h"

struct output {
    const char *path; /* null for stdout */
    enum format format;
    FILE *file; /* these two are null until it is open */
    struct report *report;
};

struct outputs {
    ARRAY(struct output) list;
};

/* Loads the suppressions. Complains and returns null if they have a mistake. */
struct report *report_create(const struct options *options, enum format format, FILE *out);
void report_destroy(struct report *report);

/* These complain if they fail. No file is emptied unless all can be written, and the suppressions
 * are right. Of outputs that are the same file, only the last stays. */
bool outputs_open(struct outputs *outputs, const struct options *options);
bool outputs_close(struct outputs *outputs);
