/* One list of findings from many processes: the same one is folded, and the earliest leads. */
#include "report/report.h"

#include <string.h>

uint64_t entry_time(const struct entry *entry)
{
    return entry->process->diagnosis.catalog.process.start + entry->finding->time;
}

static int by_time(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    /* Findings about the run as a whole have no time, and go last. */
    uint64_t a_time = entry_time(a) - 1, b_time = entry_time(b) - 1;
    if (a_time != b_time)
        return a_time < b_time ? -1 : 1;
    return (a->count > b->count) - (a->count < b->count);
}

/* Until the entries are folded, `count` holds their order, which keeps the sort stable. */
static void gather(struct report *report, struct process *process)
{
    static const struct replayed_finding NOT_REPLAYED;
    for (size_t i = 0; i < process->diagnosis.findings.count; i++) {
        struct finding *finding = process->diagnosis.findings.items[i];
        ARRAY_APPEND(
            &report->entries,
            (struct entry){
                .process = process,
                .finding = finding,
                .replayed =
                    i < process->replayed.count ? &process->replayed.items[i] : &NOT_REPLAYED,
                .count = report->entries.count,
                .suppression = suppressions_match(&report->suppressions, &process->view, finding),
            });
    }
}

static void add_identity(struct text *key, const struct entry *entry)
{
    const struct finding *finding = entry->finding;
    const struct view *view = &entry->process->view;
    text_format(key, "%d %d %d %s\n%s\n", finding->kind, finding->error, !entry->suppression,
                catalog_string(view->catalog, finding->label), finding->message);
    struct frames frames = frames_of_finding(view, finding);
    FOR_EACH (frame, &frames.list) {
        text_add(key, frame->function);
        text_format(key, " %s:%llu\n", *frame->file ? frame->file : file_name_of(frame->module),
                    (unsigned long long)(*frame->file ? frame->line : frame->offset));
    }
    ARRAY_FREE(&frames.list);
    FOR_EACH (suspect, &finding->launches)
        text_add(key, catalog_kernel_name(view->catalog,
                                          catalog_kernel_of(view->catalog, &suspect->work)));
}

static void fold(struct report *report)
{
    struct map places = {0}; /* identity -> index + 1 */
    size_t kept = 0;
    FOR_EACH (next, &report->entries) {
        struct entry entry = *next;
        struct text key = {0};
        add_identity(&key, &entry);
        size_t *place = map_insert(&places, key.bytes, key.length, sizeof *place);
        text_free(&key);
        /* A process's own findings stay apart, as they were in its live log. */
        if (!*place || report->entries.items[*place - 1].process == entry.process) {
            entry.count = 0;
            report->entries.items[kept++] = entry;
            *place = kept;
        }
        struct entry *folded = &report->entries.items[*place - 1];
        folded->count += entry.finding->count;
        ARRAY_APPEND(&folded->processes, entry.process);
    }
    report->entries.count = kept;
    map_clear(&places);
}

void report_merge(struct report *report)
{
    FOR_EACH (entry, &report->entries)
        ARRAY_FREE(&entry->processes);
    report->entries.count = 0;
    report->totals = (struct totals){0};
    FOR_EACH (process, &report->processes) {
        totals_add_process(&report->totals, &(*process)->diagnosis);
        gather(report, *process);
    }
    gather(report, &report->whole_run);
    if (report->entries.count)
        qsort(report->entries.items, report->entries.count, sizeof(struct entry), by_time);
    fold(report);
    FOR_EACH (entry, &report->entries)
        totals_add_finding(&report->totals, entry->finding, entry->suppression);
}
