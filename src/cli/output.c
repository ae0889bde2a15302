#include "cli/output.h"

#include "cli/commands.h"
#include "present/finding_text.h"
#include "trace/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

static FILE *open_unchanged(const char *path, const struct options *options)
{
    const char *input = is_a_trace(path)                            ? "a trace"
                        : is_same_file(path, options->suppressions) ? "the suppressions"
                                                                    : NULL;
    if (input) {
        complain("--output names %s, %s, which the report would overwrite", input, path);
        return NULL;
    }
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    FILE *out = file >= 0 ? fdopen(file, "w") : NULL;
    if (!out)
        complain("cannot write %s: %s", path, strerror(errno));
    return out;
}

static bool is_given_again(const struct outputs *outputs, const struct output *output)
{
    for (const struct output *later = output + 1; later <= ARRAY_LAST(&outputs->list); later++)
        if (output->path ? is_same_file(output->path, later->path) : !later->path)
            return true;
    return false;
}

static bool close_output(const struct output *output)
{
    report_destroy(output->report);
    if (!output->path || !output->file)
        return true;
    bool failed = ferror(output->file);
    if (fclose(output->file) == 0 && !failed)
        return true;
    complain("cannot write %s: %s", output->path, strerror(errno));
    return false;
}

bool outputs_open(struct outputs *outputs, const struct options *options)
{
    FOR_EACH (output, &outputs->list) {
        if (!(output->report = report_create(options, output->format, stdout)) ||
            !(output->file = output->path ? open_unchanged(output->path, options) : stdout))
            return false;
        output->report->out = output->file;
        output->report->colour &= !output->path;
    }
    size_t kept = 0;
    FOR_EACH (output, &outputs->list) {
        if (is_given_again(outputs, output))
            close_output(output);
        else
            outputs->list.items[kept++] = *output;
    }
    outputs->list.count = kept;
    FOR_EACH (output, &outputs->list) {
        /* A pipe or a device has no length. */
        if (output->path && ftruncate(fileno(output->file), 0) != 0 && errno != EINVAL) {
            complain("cannot write %s: %s", output->path, strerror(errno));
            return false;
        }
    }
    return true;
}

bool outputs_close(struct outputs *outputs)
{
    bool all_written = true;
    FOR_EACH (output, &outputs->list)
        all_written &= close_output(output);
    return all_written;
}
