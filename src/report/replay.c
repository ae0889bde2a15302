/* Reading traces into a report. */
#include "report/report.h"

#include "trace/reader.h"

#include <errno.h>
#include <fts.h>
#include <inttypes.h>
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
    tables_free(&process->tables);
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
    start_process(report, &report->whole_run);
    if (report->writer->begin)
        report->writer->begin(report);
}

static void attach_history(struct process *process, const struct event_log *log)
{
    while (process->replayed.count < process->diagnosis.findings.count) {
        struct text history = {0};
        log_history(log, &process->view, &history);
        ARRAY_APPEND(&process->replayed, (struct replayed_finding){.history = text_take(&history)});
    }
}

static void replay_event(struct report *report, struct process *process, struct event_log *log,
                         const struct event *event)
{
    struct text line = {0};
    log_feed(log, &process->view, &process->diagnosis, event, &line);
    if (line.bytes) {
        if (report->writer == &TEXT_WRITER && !report->closes_a_run)
            fputs(line.bytes, report->out);
        text_free(&line);
    }
    attach_history(process, log);
    if (event->type == EVENT_SHOWN)
        ARRAY_APPEND(&process->shown, *(const struct shown_event *)event);
    tables_feed(&process->tables, &process->view, &process->diagnosis, event);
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
 * one, the definitions are read first. Returns the offset that they cover. */
static uint64_t read_definitions(const struct report *report, struct trace_reader *reader,
                                 struct catalog *catalog)
{
    const struct options *options = report->options;
    bool shows_events = report->writer->event || options->last || options->log != LOG_FINDINGS;
    if (!shows_events || ftell(reader->file) < 0)
        return 0;
    for (const struct event *event; (event = trace_reader_next(reader));)
        if (!catalog_add(catalog, event))
            break;
    uint64_t end = reader->offset;
    trace_reader_rewind(reader);
    return end;
}

/* Returns false if the process filter rules the trace out. */
static bool replay_events(struct report *report, struct process *process,
                          struct trace_reader *reader, struct event_log *log)
{
    struct diagnosis *diagnosis = &process->diagnosis;
    struct catalog ahead = {0};
    uint64_t ahead_end = read_definitions(report, reader, &ahead);
    bool wanted = true;
    for (const struct event *event; wanted && (event = trace_reader_next(reader));) {
        bool has_place = diagnosis->catalog.process.pid || event->type == EVENT_STRING ||
                         event->type == EVENT_PROCESS;
        if (!has_place || !diagnosis_feed(diagnosis, event)) {
            snprintf(reader->problem, sizeof reader->problem, "is damaged at byte %" PRIu64,
                     reader->offset - event_size(event));
            break;
        }
        wanted = event->type != EVENT_PROCESS || report->shows_every_process ||
                 process_passes_filter(report->options, &diagnosis->catalog);
        process->view.catalog = reader->offset <= ahead_end ? &ahead : &diagnosis->catalog;
        if (wanted)
            replay_event(report, process, log, event);
    }
    process->view.catalog = &diagnosis->catalog;
    catalog_free(&ahead);
    return wanted;
}

static void conclude(struct process *process, const struct trace_reader *reader,
                     const struct event_log *log, const char *name)
{
    struct diagnosis *diagnosis = &process->diagnosis;
    process->is_damaged = reader->problem[0];
    if (reader->problem[0])
        blame_file(diagnosis, name, reader->problem);
    else if (reader->header.flags & TRACE_ABANDONED)
        blame_file(diagnosis, name, "ends early, because its process could not go on tracing");
    else
        diagnosis_finish(diagnosis);
    attach_history(process, log);
    FOR_EACH (shown, &process->shown)
        if (shown->finding < process->replayed.count)
            process->replayed.items[shown->finding].shown = *shown;
    for (size_t i = 0; i < RECENT_LAUNCHES; i++)
        process->recent_finished[i] = diagnosis->recent[i].sequence &&
                                      queues_finished(&diagnosis->queues, &diagnosis->recent[i]);
    /* A report may hold a thousand processes, and only their conclusions are needed now. */
    queues_free(&diagnosis->queues);
}

static bool replay(struct report *report, struct process *process, struct trace_reader *reader,
                   const char *name)
{
    struct event_log log = {0};
    bool wanted = replay_events(report, process, reader, &log);
    if (wanted)
        conclude(process, reader, &log, name);
    log_free(&log);
    return wanted;
}

void report_add_trace(struct report *report, const char *name, FILE *file)
{
    struct trace_reader reader;
    struct process *process = alloc_zeroed(sizeof *process);
    start_process(report, process);
    process->index = report->processes.count;
    bool wanted = !trace_reader_open(&reader, file) || replay(report, process, &reader, name);
    if (wanted && process->diagnosis.catalog.process.pid) {
        ARRAY_APPEND(&report->processes, process);
    } else {
        if (wanted)
            blame_file(&report->whole_run.diagnosis, name,
                       reader.problem[0] ? reader.problem : "holds no events");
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
