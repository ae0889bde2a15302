/* The text report, which is also the summary that closes a run. */
#include "present/finding_text.h"
#include "report/report.h"

#include <string.h>
#include <sys/stat.h>

enum {
    MOST_PROCESSES_NAMED = 8,
    LONGEST_COMMAND = 100
};

static int by_number(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* "ranks 0-2, 5" */
static void add_process_list(struct text *out, const struct entry *entry)
{
    ARRAY(int64_t) numbers = {0};
    bool ranked = true;
    FOR_EACH (process, &entry->processes)
        ranked &= (*process)->view.catalog->process.rank >= 0;
    FOR_EACH (process, &entry->processes) {
        const struct process_event *event = &(*process)->view.catalog->process;
        ARRAY_APPEND(&numbers, ranked ? (int64_t)event->rank : (int64_t)event->pid);
    }
    if (numbers.count)
        qsort(numbers.items, numbers.count, sizeof numbers.items[0], by_number);
    text_add(out, ranked ? "ranks " : "ids ");
    size_t first = 0;
    for (int runs = 0; first < numbers.count && runs < MOST_PROCESSES_NAMED; runs++) {
        size_t last = first;
        while (last + 1 < numbers.count && numbers.items[last + 1] <= numbers.items[last] + 1)
            last++;
        text_format(out, "%s%lld", first ? ", " : "", (long long)numbers.items[first]);
        if (numbers.items[last] > numbers.items[first])
            text_format(out, "-%lld", (long long)numbers.items[last]);
        first = last + 1;
    }
    text_add(out, first < numbers.count ? ", ..." : "");
    ARRAY_FREE(&numbers);
}

static void add_process(struct text *out, const struct catalog *catalog)
{
    describe_process(out, catalog);
    struct text command = {0};
    FOR_EACH (word, &catalog->command)
        text_format(&command, " %s", catalog_string(catalog, *word));
    if (command.length > LONGEST_COMMAND) {
        text_truncate(&command, LONGEST_COMMAND);
        text_add(&command, "...");
    }
    text_add(out, ":");
    text_add_printable(out, text_string(&command));
    text_add(out, "\n");
    text_free(&command);
}

static void add_origin(struct text *out, const struct report *report, const struct entry *entry)
{
    const struct catalog *catalog = entry->process->view.catalog;
    if (entry->processes.count > 1) {
        text_format(out, "  in %s processes (", grouped(entry->processes.count).text);
        add_process_list(out, entry);
        text_add(out, "), first in ");
        add_process(out, catalog);
    } else if (catalog->process.pid &&
               (report->processes.count > 1 || catalog->process.rank >= 0)) {
        text_add(out, "  in ");
        add_process(out, catalog);
    }
    if (entry->count_under_all_labels > entry->processes.count)
        describe_repeats(out, entry->count_under_all_labels, entry->labels);
}

static bool was_just_shown_here(const struct report *report, const struct entry *entry)
{
    struct stat here;
    const struct shown_event *shown = &entry->replayed->shown;
    return report->closes_a_run && shown->inode && fstat(fileno(report->out), &here) == 0 &&
           here.st_dev == shown->device && here.st_ino == shown->inode;
}

/* Its headline is on the same screen, so this only points to it. */
static void add_reminder(struct text *out, const struct entry *entry)
{
    const struct view *view = &entry->process->view;
    const struct finding *finding = entry->finding;
    struct frames frames = frames_of_finding(view, finding);
    struct frame place = innermost_own_frame(&frames);
    text_format(out, LOG_PREFIX "the %s is shown above", KINDS[finding->kind].name);
    if (finding->launches.count > 1) {
        text_format(out, ", with %s",
                    finding->kind == FINDING_NOT_TRACED || finding->kind == FINDING_STREAM_RACE
                        ? "its launches"
                        : "its suspects");
    } else if (place.own) {
        text_add(out, ", at ");
        describe_place(out, view, &place);
    }
    describe_label(out, view, finding);
    text_add(out, "\n");
    ARRAY_FREE(&frames.list);
}

static void add_entry(struct text *out, const struct report *report, const struct entry *entry)
{
    const struct view *view = &entry->process->view;
    if (was_just_shown_here(report, entry)) {
        add_reminder(out, entry);
        add_origin(out, report, entry);
        finding_notes(out, view, entry->finding, entry->replayed->shown.notes);
        return;
    }
    finding_headline(out, view, entry->finding);
    add_origin(out, report, entry);
    finding_details(out, view, entry->finding);
    text_add(out, entry->replayed->history ? entry->replayed->history : "");
}

static void add_last_launches(struct text *out, const struct process *process)
{
    const struct diagnosis *diagnosis = &process->diagnosis;
    text_add(out, LOG_PREFIX "incomplete, as no exit was recorded: ");
    add_process(out, &diagnosis->catalog);
    if (diagnosis->launches)
        text_add(out, "  its last launches, which need not be at fault:\n");
    for (uint64_t age = RECENT_LAUNCHES; age-- > 0;) {
        uint64_t number = diagnosis->launches - age;
        const struct work_event *work = &diagnosis->recent[number % RECENT_LAUNCHES];
        if (age < diagnosis->launches && work->number == number) {
            text_add(out, "      ");
            log_work(out, &process->view, work);
            text_add(out,
                     process->recent_finished[number % RECENT_LAUNCHES] ? ", finished\n" : "\n");
        }
    }
}

static void add_incomplete(struct text *out, const struct report *report)
{
    size_t count = 0;
    FOR_EACH (process, &report->processes) {
        const struct diagnosis *diagnosis = &(*process)->diagnosis;
        /* Pool workers end this way as a matter of course, which a passing run need not list. */
        bool of_interest = !report->closes_a_run || report->program_failed;
        if (!diagnosis->complete && of_interest && count++ < MOST_PROCESSES_NAMED)
            add_last_launches(out, *process);
    }
    if (count > MOST_PROCESSES_NAMED)
        text_format(out, LOG_PREFIX "%s more are incomplete\n",
                    grouped(count - MOST_PROCESSES_NAMED).text);
}

static void add_missing_binaries(struct text *out, const struct report *report)
{
    const struct symbols *symbols = &report->symbols;
    if (!symbols->first_missing)
        return;
    char *note = alloc_format(
        "%s%s missing or changed, so offsets stand for the lines that no finding stored",
        symbols->first_missing, symbols->missing_count > 1 ? " and other binaries are" : " is");
    describe_remark(out, note);
    free(note);
}

static void add_remarks(struct text *out, const struct report *report)
{
    struct map said = {0};
    FOR_EACH (process, &report->processes) {
        FOR_EACH (id, &(*process)->diagnosis.remarks) {
            const char *remark = catalog_string((*process)->view.catalog, *id);
            bool *was_said = map_insert(&said, remark, strlen(remark), sizeof *was_said);
            if (!*was_said)
                describe_remark(out, remark);
            *was_said = true;
        }
    }
    map_clear(&said);
}

static void add_suppression_advice(struct text *out, const struct report *report)
{
    FOR_EACH (entry, &report->suppressions.entries) {
        if (entry->source && !entry->used) {
            char *line = alloc_format("%s:%u: [%s]", entry->source, entry->line, entry->name);
            text_add(out, LOG_PREFIX "unused suppression ");
            text_add_printable(out, line);
            text_add(out, "\n");
            free(line);
        }
    }
    if (report->options->gen_suppressions && report->totals.errors + report->totals.warnings) {
        text_add(out, "\n");
        report_suggest_suppressions(out, report);
    }
}

static void write_text(struct report *report)
{
    struct text out = {0};
    if (!report->closes_a_run)
        tables_describe(&out, report);
    add_remarks(&out, report);
    add_incomplete(&out, report);
    add_missing_binaries(&out, report);
    FOR_EACH (entry, &report->entries)
        if (!entry->suppression && entry->labels)
            add_entry(&out, report, entry);
    add_suppression_advice(&out, report);
    totals_summary(&out, &report->totals, report->closes_a_run ? "--check all" : "run --check all");
    fputs(text_string(&out), report->out);
    text_free(&out);
}

const struct format_writer TEXT_WRITER = {.end = write_text};
