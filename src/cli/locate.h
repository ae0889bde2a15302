/* run --locate: a second run under compute-sanitizer finds the line inside the kernel. */
#pragma once

#include "report/report.h"

/* What the second run said about the earliest fault. A zeroed one changes nothing. */
struct located_fault {
    bool was_sought;
    bool is_whole; /* the log goes on beyond the answer */
    char *excuse;  /* why there is no answer; else null */
    char *what, *where_in_grid, *address;
    ARRAY(struct device_frame) device_stack; /* innermost first; a file may be empty */
};

struct located_fault locate_fault(const struct report *report, char **command, const char *scratch);

/* Adds the answer to the finding, and drops the suspects that it rules out. */
void located_fault_apply(const struct located_fault *located, struct report *report);
void located_fault_free(struct located_fault *located);
