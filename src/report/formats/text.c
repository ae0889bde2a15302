/* The text report, which is also the summary that closes a run. */
#include "present/finding_text.h"
#include "report/prose.h"

#include <sys/stat.h>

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
    text_format(out, LOG_PREFIX "the %s finding is shown above", KINDS[finding->kind].name);
    if (finding->launches.count > 1) {
        text_add(out,
                 finding_has_suspects(finding) ? ", with its suspects" : ", with its launches");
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
        describe_origin(out, report, entry);
        finding_notes(out, view, entry->finding, entry->replayed->shown.notes);
        return;
    }
    finding_headline(out, view, entry->finding);
    describe_origin(out, report, entry);
    finding_details(out, view, entry->finding);
    text_add(out, entry->replayed->history ? entry->replayed->history : "");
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
    describe_caveats(&out, report);
    FOR_EACH (entry, &report->entries)
        if (!entry->suppression && entry->labels)
            add_entry(&out, report, entry);
    add_suppression_advice(&out, report);
    totals_summary(&out, &report->totals, report->closes_a_run ? "--check all" : "run --check all");
    fputs(text_string(&out), report->out);
    text_free(&out);
}

const struct format_writer TEXT_WRITER = {.end = write_text};
