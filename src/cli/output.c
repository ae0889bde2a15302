#include "cli/output.h"

#include "cli/commands.h"
#include "present/finding_text.h"
#include "trace/file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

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

static bool is_a_trace(const char *path)
{
    struct stat status;
    char start[sizeof(struct trace_header){0}.magic];
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rbe") : NULL;
    bool has_magic = file && fread(start, sizeof start, 1, file) == 1 &&
                     memcmp(start, TRACE_MAGIC, sizeof start) == 0;
    if (file)
        fclose(file);
    return has_magic || ends_with(path, TRACE_SUFFIX);
}

static bool is_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return other && stat(path, &a) == 0 && stat(other, &b) == 0 && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

FILE *output_open(const struct options *options)
{
    const char *path = options->output;
    const char *input = is_a_trace(path)                            ? "a trace"
                        : is_same_file(path, options->suppressions) ? "the suppressions"
                                                                    : NULL;
    if (input) {
        complain("--output names %s, %s, which the report would overwrite", input, path);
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
