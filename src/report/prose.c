#include "report/prose.h"

#include <string.h>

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

void describe_command(struct text *out, const struct catalog *catalog)
{
    struct text command = {0};
    FOR_EACH (word, &catalog->command)
        text_format(&command, "%s%s", word == catalog->command.items ? "" : " ",
                    catalog_string(catalog, *word));
    if (command.length > LONGEST_COMMAND) {
        text_truncate(&command, LONGEST_COMMAND);
        text_add(&command, "...");
    }
    text_add_printable(out, text_string(&command));
    text_free(&command);
}

static void add_process(struct text *out, const struct catalog *catalog)
{
    describe_process(out, catalog);
    text_add(out, catalog->command.count ? ": " : ":");
    describe_command(out, catalog);
    text_add(out, "\n");
}

void describe_origin(struct text *out, const struct report *report, const struct entry *entry)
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

void describe_caveats(struct text *out, const struct report *report)
{
    add_remarks(out, report);
    add_incomplete(out, report);
    add_missing_binaries(out, report);
}
