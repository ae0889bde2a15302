#include "launchtrace/output.h"

#include "launchtrace/commands.h"
#include "report/finding_text.h"
#include "trace/file.h"

#include <errno.h>
#include <string.h>

struct report *report_create(const struct options *options, enum format format, FILE *out)
{
    struct report *report = alloc_zeroed(sizeof *report);
    *report = (struct report){options, format_writer_for(format), out, wants_colour(fileno(out))};
    struct text problems = {0};
    bool loaded = suppressions_load(&report->suppressions, options, &problems);
    fputs(text_string(&problems), stderr);
    text_free(&problems);
    if (loaded)
        return report;
    report_destroy(report);
    return NULL;
}

void report_destroy(struct report *report)
{
    if (report)
        report_free(report);
    free(report);
}

FILE *output_open(const char *path)
{
    if (ends_with(path, TRACE_SUFFIX)) {
        complain("--output names a trace, %s, which the report would overwrite", path);
        return NULL;
    }
    FILE *out = fopen(path, "we");
    if (!out)
        complain("cannot write %s: %s", path, strerror(errno));
    return out;
}

bool output_close(FILE *out, const char *path)
{
    bool failed = ferror(out);
    if (fclose(out) == 0 && !failed)
        return true;
    complain("cannot write %s: %s", path, strerror(errno));
    return false;
}
