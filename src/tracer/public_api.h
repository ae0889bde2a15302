/* What the program itself asks of the tracer, through launchtrace.h. The members of struct
 * tracer_hooks say what each returns. */
#pragma once

void public_set_label(const char *label);
long public_count_findings(void);
char *public_describe_findings(long first);
char *public_finding_record(long index);
void public_wait(void);

/* Takes over the label that was set before the tracer was loaded. It may be null. */
void public_adopt_label(char *label);

/* Once the process has been recorded. */
void public_record_early_label(void);

void public_forget(void);
