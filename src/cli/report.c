/* launchtrace report */
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/output.h"
#include "trace/file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool paths_exist(const struct command_line *line)
{
    if (!line->operands.count)
        complain("`report` needs a trace, or a folder of traces");
    bool exist = line->operands.count > 0;
    FOR_EACH (path, &line->operands) {
        struct stat status;
        if (access(*path, R_OK) != 0) {
            complain("cannot read %s: %s", *path, strerror(errno));
            exist = false;
        } else if (line->outputs.list.count > 1 && stat(*path, &status) == 0 &&
                   S_ISFIFO(status.st_mode)) {
            complain("%s is a pipe, which can be read for only one output", *path);
            exist = false;
        }
    }
    return exist;
}

static void read_traces(struct report *report, const struct command_line *line)
{
    bool found_all = true;
    FOR_EACH (path, &line->operands) {
        if (report_add_path(report, *path) <= 0) {
            char *reason = alloc_format("there are no traces (*" TRACE_SUFFIX ") in %s", *path);
            diagnosis_not_traced(&report->whole_run.diagnosis, reason,
                                 "`launchtrace run --dir FOLDER` or LAUNCHTRACE_DIR writes them");
            free(reason);
            found_all = false;
        }
    }
    if (!report->processes.count && report->options->process >= 0 && found_all)
        diagnosis_not_traced(&report->whole_run.diagnosis,
                             "no trace has the rank or process id in --process", NULL);
}

/* A format for programs hides these among the findings, and a person should see them. */
static void complain_of_files(const struct report *report)
{
    if (report->writer == &TEXT_WRITER && report->out == stdout)
        return;
    FOR_EACH (finding, &report->whole_run.diagnosis.findings)
        complain("%s", (*finding)->message);
    FOR_EACH (process, &report->processes)
        if ((*process)->is_damaged)
            complain("%s", (*ARRAY_LAST(&(*process)->diagnosis.findings))->message);
}

static int write_report(struct report *report, const struct command_line *line, bool complains)
{
    report_begin(report);
    read_traces(report, line);
    report_merge(report);
    if (report->writer->end)
        report->writer->end(report);
    if (complains)
        complain_of_files(report);
    bool is_whole = !report->whole_run.diagnosis.findings.count;
    FOR_EACH (process, &report->processes)
        is_whole &= !(*process)->is_damaged;
    if (!is_whole)
        return STATUS_TROUBLE;
    return totals_fail(&report->totals, report->options) ? (int)report->options->error_exitcode : 0;
}

static int report_on(struct command_line *line)
{
    int status = STATUS_TROUBLE;
    if (paths_exist(line) && outputs_open(&line->outputs, &line->options))
        FOR_EACH (output, &line->outputs.list)
            status = write_report(output->report, line, output == ARRAY_LAST(&line->outputs.list));
    return outputs_close(&line->outputs) ? status : STATUS_TROUBLE;
}

int command_report(char **words)
{
    struct command_line line = {0};
    enum parse_result parsed = parse_command_line(&line, words, FOR_REPORT);
    int status = parsed == PARSED ? report_on(&line) : parsed == REFUSED ? STATUS_TROUBLE : 0;
    command_line_free(&line);
    return status;
}
