/* Setting a report up, and getting it safely to its file. Each function complains by itself. */
#pragma once

#include "report/report.h"

/* Loads the suppressions too. Null on failure. */
struct report *report_create(const struct options *options, enum format format, FILE *out);
void report_destroy(struct report *report);

/* Null on failure. */
FILE *output_open(const struct options *options);
bool output_close(FILE *out, const char *path);
