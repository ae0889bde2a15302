/* What the program itself asks of the tracer, through launchtrace.h. The members
 * of struct tracer_hooks say what each returns. */
#pragma once

#include "protocol/link.h"

void request_label(const char *label);
long request_finding_count(void);
char *request_description(long first);
void request_wait(void);

/* Takes over the label that was set before the tracer was loaded. It may be null. */
void requests_adopt_label(char *label);

/* Needs the lock. */
void requests_record_early_label(void);
