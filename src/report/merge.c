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
    static struct replayed_finding not_replayed;
    for (size_t i = 0; i < process->diagnosis.findings.count; i++) {
        struct finding *finding = process->diagnosis.findings.items[i];
        ARRAY_APPEND(
            &report->entries,
            (struct entry){
                .process = process,
                .finding = finding,
                .replayed =
                    i < process->replayed.count ? &process->replayed.items[i] : &not_replayed,
                .count = report->entries.count,
                .suppression = suppressions_match(&report->suppressions, &process->view, finding),
            });
    }
}

static void add_identity(struct text *key, const struct entry *entry)
{
    const struct finding *finding = entry->finding;
    const struct view *view = &entry->process->view;
    text_format(key, "%d %d %d %s\n", finding->kind, finding->error, !entry->suppression,
                finding->message);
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

/* Each map gives the index of an entry, plus 1. */
struct folding {
    struct map by_identity, by_identity_and_label, by_mistake;
};

static bool has_same_label(const struct entry *a, const struct entry *b)
{
    return strcmp(catalog_string(a->process->view.catalog, a->finding->label),
                  catalog_string(b->process->view.catalog, b->finding->label)) == 0;
}

static void fold_labels(struct folding *folding, struct entry *entries, size_t index,
                        const struct text *identity)
{
    struct entry *entry = &entries[index];
    uint64_t mistake[] = {(uintptr_t)entry->process, entry->finding->mistake};
    size_t *same_identity =
        map_insert(&folding->by_identity, identity->bytes, identity->length, sizeof *same_identity);
    size_t *same_mistake = MAP_INSERT(&folding->by_mistake, mistake, size_t);
    size_t first = entry->finding->mistake && *same_mistake ? *same_mistake : *same_identity;
    if (first && entries[first - 1].process == entry->process &&
        entries[first - 1].finding->mistake != entry->finding->mistake)
        first = 0;
    if (first && has_same_label(&entries[first - 1], entry))
        first = 0;
    entry->first_label = first ? first - 1 : index;
    *same_identity = *same_mistake = entry->first_label + 1;
}

static void fold(struct report *report)
{
    struct folding folding = {0};
    struct entry *entries = report->entries.items;
    size_t kept = 0;
    FOR_EACH (next, &report->entries) {
        struct entry entry = *next;
        struct text key = {0};
        add_identity(&key, &entry);
        size_t unlabelled = key.length;
        text_format(&key, "\n%s",
                    catalog_string(entry.process->view.catalog, entry.finding->label));
        size_t *place =
            map_insert(&folding.by_identity_and_label, key.bytes, key.length, sizeof *place);
        text_truncate(&key, unlabelled);

        /* A process's own findings stay apart, as they were in its live log. */
        if (!*place || entries[*place - 1].process == entry.process) {
            entry.count = 0;
            entry.first_label = kept;
            entries[kept] = entry;
            if (!entry.suppression)
                fold_labels(&folding, entries, kept, &key);
            entries[entries[kept].first_label].labels++;
            *place = ++kept;
        }
        struct entry *folded = &entries[*place - 1];
        folded->count += entry.finding->count;
        entries[folded->first_label].count_under_all_labels += entry.finding->count;
        ARRAY_APPEND(&folded->processes, entry.process);
        text_free(&key);
    }
    report->entries.count = kept;
    map_clear(&folding.by_identity);
    map_clear(&folding.by_identity_and_label);
    map_clear(&folding.by_mistake);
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
