/* launchtrace run: the gate. A green result needs every process traced to its end. */
#include "cli/commands.h"
#include "cli/job.h"
#include "cli/locate.h"
#include "cli/output.h"
#include "cli/workspace.h"
#include "protocol/link.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_SURVIVORS_NAMED = 8
};

struct run {
    struct command_line line;
    struct workspace workspace;
    struct members members;
    struct ctest_list tests;
    struct job job;
    struct located_fault located;
};

static bool is_still_running(const struct process *process)
{
    const struct catalog *catalog = &process->diagnosis.catalog;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    /* Every descendant is below this process, and one that has ended has been waited for. */
    return !process->diagnosis.complete &&
           strcmp(catalog_string(catalog, catalog->process.host), host) == 0 &&
           job_has_descendant((pid_t)catalog->process.pid);
}

static bool has_finding(const struct report *report, enum finding_kind kind)
{
    FOR_EACH (entry, &report->entries)
        if (entry->finding->kind == kind && !entry->suppression)
            return true;
    return false;
}

static const char *help_for_no_launches(const struct report *report)
{
    if (simulator_is_on())
        return SIMULATOR_REMARK;
    if (has_finding(report, FINDING_NO_DRIVER))
        return "a gated run needs a GPU, and fails without one";
    return "--allow-no-launches accepts that; `launchtrace doctor` checks this machine";
}

static void rule_out_false_green(struct report *report, const struct job *job)
{
    FOR_EACH (process, &report->processes)
        if (is_still_running(*process) && !job->interruption)
            diagnosis_not_traced(&(*process)->diagnosis,
                                 "the process was still running when the command had ended",
                                 "have the command wait for it, or raise exit-wait-s");
    report_merge(report);
    if (has_finding(report, FINDING_NOT_TRACED))
        return;
    struct diagnosis *whole = &report->whole_run.diagnosis;
    if (job->lost_a_trace)
        diagnosis_not_traced(whole, "a process could not write its trace, and its log says why",
                             NULL);
    else if (job->told_of_failure && !totals_fail(&report->totals, report->options))
        diagnosis_not_traced(whole,
                             "a process had a finding that fails the run, and its trace is out of "
                             "reach; its log says what it was",
                             NULL);
    else if (job->could_not_start)
        diagnosis_not_traced(whole, "the command could not be started", NULL);
    else if (!report->totals.launches && !report->options->allow_no_launches)
        diagnosis_not_traced(whole, "no kernel launch was traced", help_for_no_launches(report));
}

static void blame_unreadable(struct report *report, const char *what, const char *path, int error)
{
    char *reason = alloc_format("the %s %s cannot be read: %s", what, path, strerror(error));
    diagnosis_not_traced(&report->whole_run.diagnosis, reason, NULL);
    free(reason);
}

static bool was_handed_over(const struct members *members, const char *path)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    FOR_EACH (trace, &members->traces)
        if (exists && trace->device == status.st_dev && trace->inode == status.st_ino)
            return true;
    return false;
}

/* Processes on other hosts, and those that a daemon started, only leave theirs in the folder. */
static void read_traces(struct report *report, const struct run *run)
{
    FOR_EACH (trace, &run->members.traces) {
        FILE *file = member_trace_open(trace);
        if (file)
            report_add_trace(report, trace->path, file);
        else
            blame_unreadable(report, "trace", trace->path, errno);
    }
    struct trace_list traces = {0};
    int error = workspace_list_traces(&run->workspace, &traces);
    if (error)
        blame_unreadable(report, "traces in", run->workspace.traces, error);
    FOR_EACH (path, &traces.paths)
        if (!was_handed_over(&run->members, *path))
            report_add_path(report, *path);
    trace_list_free(&traces);
}

static void read_run(struct report *report, const struct run *run)
{
    report->closes_a_run = report->out == stderr;
    report->shows_every_process = true;
    report->program_failed = run->job.status != 0 || run->job.interruption;
    report->program_status = run->job.status;
    report_begin(report);
    read_traces(report, run);
    rule_out_false_green(report, &run->job);
    report_merge(report);
}

static void end_report(struct report *report)
{
    if (report->writer->end)
        report->writer->end(report);
}

/* SIGKILL may follow soon, and then nothing more can be said. */
static void report_what_is_in_flight(void *data)
{
    const struct run *run = data;
    struct report *report = report_create(&run->line.options, FORMAT_TEXT, stderr);
    if (!report)
        return;
    complain("the command is still running after signal %d (%s); this is how it stands",
             run->job.interruption, strsignal(run->job.interruption));
    read_run(report, run);
    end_report(report);
    report_destroy(report);
}

static void say_how_it_ended(const struct job *job)
{
    if (job->killed_for_hang)
        complain("the job was killed because of a hang");
    else if (job->fatal_signal)
        complain("the command was ended by signal %d (%s)", job->fatal_signal,
                 strsignal(job->fatal_signal));
}

struct survivors {
    const struct report *report;
    struct text names;
    size_t count;
};

static void note_survivor(pid_t process, void *data)
{
    struct survivors *survivors = data;
    FOR_EACH (traced, &survivors->report->processes)
        if ((*traced)->diagnosis.catalog.process.pid == (uint32_t)process &&
            is_still_running(*traced))
            return;
    if (survivors->count++ >= MOST_SURVIVORS_NAMED)
        return;
    char *path = alloc_format("/proc/%d/comm", process), name[32] = "";
    FILE *file = fopen(path, "re");
    if (file && fgets(name, sizeof name, file))
        name[strcspn(name, "\n")] = '\0';
    if (file)
        fclose(file);
    free(path);
    text_format(&survivors->names, "%s%d (", survivors->count > 1 ? ", " : "", process);
    text_add_printable(&survivors->names, name);
    text_add(&survivors->names, ")");
}

/* A build server or an agent may outlive the command, and is no reason to fail. */
static void name_untraced_survivors(const struct report *report)
{
    struct survivors survivors = {report};
    job_visit_descendants(note_survivor, &survivors);
    if (survivors.count)
        complain("note: the command has left %s running, with no use of CUDA seen so far: %s%s",
                 counted(survivors.count, "process", "processes").text,
                 text_string(&survivors.names),
                 survivors.count > MOST_SURVIVORS_NAMED ? ", ..." : "");
    text_free(&survivors.names);
}

static int status_of(const struct run *run, const struct report *summary)
{
    const struct options *options = &run->line.options;
    if (run->job.killed_for_hang)
        return options->error_exitcode ? (int)options->error_exitcode : 1;
    if (run->job.status)
        return run->job.status;
    return totals_fail(&summary->totals, options) ? (int)options->error_exitcode : 0;
}

static void write_files(const struct run *run)
{
    FOR_EACH (output, &run->line.outputs.list) {
        read_run(output->report, run);
        located_fault_apply(&run->located, output->report);
        end_report(output->report);
    }
}

static int trace_and_judge(struct run *run, struct report *summary)
{
    const struct options *options = &run->line.options;
    run->job =
        (struct job){run->line.operands.items, .patience = options->exit_wait,
                     .lingers = report_what_is_in_flight, .data = run, .members = &run->members};
    job_run(&run->job);
    if (run->job.could_not_start) {
        write_files(run);
        return run->job.status;
    }
    say_how_it_ended(&run->job);
    read_run(summary, run);
    if (!run->job.interruption && !run->job.killed_for_hang)
        name_untraced_survivors(summary);
    if (options->locate && !run->job.interruption) {
        workspace_stop_tracing(&run->workspace);
        run->located = locate_fault(summary, run->job.command, run->workspace.scratch);
        located_fault_apply(&run->located, summary);
    }
    end_report(summary);
    write_files(run);
    return status_of(run, summary);
}

/* Everything that can be wrong is found out before the command starts. */
static int prepare_and_run(struct run *run)
{
    if (!run->line.operands.count) {
        complain("`run` needs a command: launchtrace run [OPTIONS] -- PROGRAM [ARGS]");
        return STATUS_TROUBLE;
    }
    struct report *summary = report_create(&run->line.options, FORMAT_TEXT, stderr);
    int status = STATUS_TROUBLE;
    bool is_ready = summary && outputs_open(&run->line.outputs, &run->line.options);
    if (is_ready)
        run->tests = ctest_list(run->line.operands.items);
    if (is_ready && workspace_open(&run->workspace, &run->line)) {
        members_listen(&run->members, &run->tests);
        status = trace_and_judge(run, summary);
        members_close(&run->members);
    }
    if (!outputs_close(&run->line.outputs) && status == 0)
        status = STATUS_TROUBLE;
    ctest_list_free(&run->tests);
    report_destroy(summary);
    located_fault_free(&run->located);
    workspace_close(&run->workspace);
    return status;
}

int command_run(char **words)
{
    struct run run = {0};
    enum parse_result parsed = parse_command_line(&run.line, words, FOR_RUN);
    int status = parsed == PARSED ? prepare_and_run(&run) : parsed == REFUSED ? STATUS_TROUBLE : 0;
    command_line_free(&run.line);
    if (run.job.interruption == SIGINT && run.job.fatal_signal == SIGINT)
        die_by_signal(SIGINT);
    return status;
}
