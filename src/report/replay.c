/* Reading traces into a report. */
#include "report/report.h"

#include "present/analyst.h"
#include "trace/reader.h"
#include "trace/schema.h"

#include <errno.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

static void start_process(struct report *report, struct process *process)
{
    process->view = (struct view){&process->diagnosis.catalog, &report->symbols, report->options,
                                  report->colour};
    process->diagnosis.catalog.process.rank = UNKNOWN;
}

static void free_process(struct process *process)
{
    FOR_EACH (replayed, &process->replayed)
        free(replayed->history);
    ARRAY_FREE(&process->replayed);
    ARRAY_FREE(&process->shown);
    ARRAY_FREE(&process->repeats);
    tables_free(&process->tables);
    activity_free(&process->activity);
    diagnosis_free(&process->diagnosis);
}

const struct format_writer *format_writer_for(enum format format)
{
#define WRITER(name, value, ending) &name##_WRITER,
    static const struct format_writer *const WRITERS[] = {FORMAT_TABLE(WRITER)};
    return WRITERS[format];
}

void report_begin(struct report *report)
{
    report->symbols.library_paths = report->options->library_path;
    start_process(report, &report->whole_run);
    if (report->writer->begin)
        report->writer->begin(report);
}

struct replay {
    struct analyst analyst; /* first, so that its callbacks can find the rest */
    struct report *report;
    struct process *process;
};

static void attach_history(struct analyst *analyst, size_t index)
{
    (void)index;
    struct text history = {0};
    log_history(&analyst->log, analyst->view, &history);
    ARRAY_APPEND(&((struct replay *)analyst)->process->replayed,
                 (struct replayed_finding){.history = text_take(&history)});
}

static void print_line(struct analyst *analyst, const char *line)
{
    const struct report *report = ((struct replay *)analyst)->report;
    if (report->writer == &TEXT_WRITER && !report->closes_a_run)
        fputs(line, report->out);
}

static void count_repeat(struct process *process, const struct work_event *work)
{
    const struct catalog *catalog = &process->diagnosis.catalog;
    uint32_t stack = catalog_site(catalog, work->site)->stack;
    ARRAY_PAD(&process->repeats, catalog->stacks.count + 1, 0);
    if (work->number && stack && stack < process->repeats.count)
        process->repeats.items[stack]++;
}

/* The launches that the size limit has dropped were not counted. */
struct occasion occasion_now(const struct process *process, const struct work_event *work)
{
    const struct diagnosis *diagnosis = &process->diagnosis;
    struct occasion occasion = diagnosis_ranges_of(diagnosis, work->thread);
    struct occasion kept = occasion_of_work(&process->view, work);
    uint32_t stack = catalog_site(&diagnosis->catalog, work->site)->stack;
    if (work->number && !diagnosis->dropped_events && stack < process->repeats.count)
        occasion.repeat = process->repeats.items[stack];
    return kept.knows_ranges ? kept : occasion;
}

static void pass_to_format(struct report *report, struct process *process,
                           const struct event *event)
{
    if (event->type == EVENT_SHOWN)
        ARRAY_APPEND(&process->shown, *(const struct shown_event *)event);
    tables_feed(&process->tables, &process->view, &process->diagnosis, event);
    if (report->writer->draws)
        activity_feed(&process->activity, &process->diagnosis, event);
    if (report->writer->event && work_in(event))
        count_repeat(process, work_in(event));
    if (report->writer->event)
        report->writer->event(report, process, event);
}

static void blame_file(struct diagnosis *diagnosis, const char *name, const char *problem)
{
    char *reason = alloc_format("%s %s", name, problem);
    diagnosis_not_traced(diagnosis, reason, NULL);
    free(reason);
}

/* A finding's frames are stored after the events that have them. So where events are shown one by
 * one, the definitions are read first. Returns the number of events that they cover. */
static uint64_t read_definitions(const struct report *report, struct trace_reader *reader,
                                 struct catalog *catalog)
{
    const struct options *options = report->options;
    if (!report->writer->event && !options->last && options->log == LOG_FINDINGS)
        return 0;
    uint64_t count = 0;
    for (const struct event *event;
         (event = trace_reader_next(reader)) && catalog_add(catalog, event);)
        count++;
    trace_reader_rewind(reader);
    return count;
}

/* Returns false if the process filter rules the trace out. */
static bool replay_events(struct replay *replay, struct trace_reader *reader)
{
    struct report *report = replay->report;
    struct process *process = replay->process;
    const struct catalog *catalog = &process->diagnosis.catalog;
    struct catalog ahead = {0};
    uint64_t covered = read_definitions(report, reader, &ahead), count = 0;
    bool wanted = true;
    for (const struct event *event; wanted && (event = trace_reader_next(reader));) {
        process->view.catalog = count++ < covered ? &ahead : catalog;
        bool has_place = catalog->process.pid || (event_schema(event->type)->classes & CLASS_OPENS);
        if (!has_place || !analyst_feed(&replay->analyst, event)) {
            input_is_damaged(&reader->input);
            break;
        }
        wanted = event->type != EVENT_PROCESS || report->shows_every_process ||
                 process_passes_filter(report->options, catalog);
        if (wanted)
            pass_to_format(report, process, event);
    }
    process->view.catalog = catalog;
    catalog_free(&ahead);
    return wanted;
}

static void conclude(struct replay *replay, const struct trace_input *input, const char *name)
{
    struct process *process = replay->process;
    struct diagnosis *diagnosis = &process->diagnosis;
    process->is_damaged = input->problem[0];
    if (input->problem[0])
        blame_file(diagnosis, name, input->problem);
    else if (input->header.flags & TRACE_ABANDONED)
        blame_file(diagnosis, name, "ends early, because its process could not go on tracing");
    else
        diagnosis_finish(diagnosis);
    analyst_tell_new_findings(&replay->analyst);

    if (replay->report->writer->draws)
        activity_finish(&process->activity, diagnosis);
    for (size_t i = 0; i < process->activity.scenes.count; i++)
        process->replayed.items[i].scene = process->activity.scenes.items[i];
    FOR_EACH (shown, &process->shown)
        if (shown->finding < process->replayed.count)
            process->replayed.items[shown->finding].shown = *shown;
    for (size_t i = 0; i < RECENT_LAUNCHES; i++)
        process->recent_finished[i] = diagnosis->recent[i].sequence &&
                                      queues_finished(&diagnosis->queues, &diagnosis->recent[i]);
    /* A report may hold a thousand processes, and only their conclusions are needed now. */
    queues_free(&diagnosis->queues);
}

static bool replay_trace(struct report *report, struct process *process,
                         struct trace_reader *reader, const char *name)
{
    struct replay replay = {
        {&process->diagnosis, &process->view, print_line, attach_history}, report, process};
    bool wanted = replay_events(&replay, reader);
    if (wanted)
        conclude(&replay, &reader->input, name);
    log_free(&replay.analyst.log);
    return wanted;
}

void report_add_trace(struct report *report, const char *name, FILE *file)
{
    struct trace_reader reader;
    struct process *process = alloc_zeroed(sizeof *process);
    start_process(report, process);
    process->index = report->processes.count;
    bool wanted = !trace_reader_open(&reader, file) || replay_trace(report, process, &reader, name);
    if (wanted && process->diagnosis.catalog.process.pid) {
        ARRAY_APPEND(&report->processes, process);
    } else {
        if (wanted)
            blame_file(&report->whole_run.diagnosis, name,
                       reader.input.problem[0] ? reader.input.problem : "holds no events");
        free_process(process);
        free(process);
    }
    trace_reader_close(&reader);
}

static void blame_unreadable(struct report *report, const char *path, int error)
{
    char *problem = alloc_format("cannot be read: %s", strerror(error));
    blame_file(&report->whole_run.diagnosis, path, problem);
    free(problem);
}

static int by_name(const FTSENT **left, const FTSENT **right)
{
    return strverscmp((*left)->fts_name, (*right)->fts_name);
}

static bool add_tree_entry(struct report *report, const FTSENT *entry)
{
    int kind = entry->fts_info;
    bool named = entry->fts_level == FTS_ROOTLEVEL;
    bool is_trace = named || ends_with(entry->fts_name, TRACE_SUFFIX);
    if (kind == FTS_D || kind == FTS_DP || kind == FTS_DC || (!is_trace && kind != FTS_DNR))
        return false;
    /* A pipe that is named is read; one that merely lies in the folder could block for ever. */
    errno = entry->fts_errno ? entry->fts_errno : kind == FTS_SLNONE ? ENOENT : EINVAL;
    FILE *file =
        kind == FTS_F || (named && kind == FTS_DEFAULT) ? fopen(entry->fts_path, "rbe") : NULL;
    if (file)
        report_add_trace(report, entry->fts_path, file);
    else
        blame_unreadable(report, entry->fts_path, errno);
    return true;
}

long report_add_path(struct report *report, const char *path)
{
    struct stat status;
    char *roots[] = {(char *)path, NULL};
    FTS *tree =
        stat(path, &status) == 0 ? fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, by_name) : NULL;
    if (!tree)
        return -1;
    long count = 0;
    for (const FTSENT *entry; (entry = fts_read(tree));)
        count += add_tree_entry(report, entry);
    fts_close(tree);
    return count;
}

void report_free(struct report *report)
{
    FOR_EACH (entry, &report->entries)
        ARRAY_FREE(&entry->processes);
    ARRAY_FREE(&report->entries);
    FOR_EACH (process, &report->processes) {
        free_process(*process);
        free(*process);
    }
    ARRAY_FREE(&report->processes);
    free_process(&report->whole_run);
    suppressions_free(&report->suppressions);
    symbols_free(&report->symbols);
}
