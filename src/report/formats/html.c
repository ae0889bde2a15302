/* One page that needs no other file. Every string from a trace goes through markup.h. */
#include "present/finding_text.h"
#include "report/formats/html_assets.h"
#include "report/formats/html_figures.h"
#include "report/formats/markup.h"
#include "report/prose.h"
#include "trace/errors.h"

enum {
    MOST_OPEN_FINDINGS = 50, /* the others are folded, and have no lanes */
    MOST_CHARTS = 4,
    MOST_ROWS = 2000
};

/* Takes what a terminal would get. Its colours become classes: users' text cannot hold any. */
static void write_lines(FILE *out, struct text *text)
{
    if (text->length)
        fputs("<pre><span>", out);
    for (const char *next = text_string(text); *next;) {
        size_t length = strcspn(next, "\033");
        markup_write_bytes(out, next, length);
        next += length;
        if (!*next)
            break;
        fputs("</span><span class=c", out);
        while (*next && *next++ != 'm')
            if (*next >= '0' && *next <= '9')
                fputc(*next, out);
        fputc('>', out);
    }
    if (text->length)
        fputs("</span></pre>\n", out);
    text_free(text);
}

/* A paragraph for each line, without the log's prefix. */
static void write_paragraphs(FILE *out, struct text *text)
{
    for (const char *line = text_string(text); *line;) {
        line += starts_with(line, LOG_PREFIX) ? strlen(LOG_PREFIX) : 0;
        size_t length = strcspn(line, "\n");
        fputs("<p>", out);
        markup_write_bytes(out, line, length);
        fputs("</p>\n", out);
        line += length + (line[length] == '\n');
    }
    text_free(text);
}

/* Returns its class. */
static const char *describe_verdict(struct text *out, const struct report *report)
{
    const struct totals *totals = &report->totals;
    size_t incomplete = 0;
    FOR_EACH (process, &report->processes)
        incomplete += !(*process)->diagnosis.complete;
    if (totals->errors)
        text_format(out, "%s%s", counted(totals->errors, "error", "errors").text,
                    totals->warnings ? " and " : "");
    if (totals->warnings)
        text_add(out, counted(totals->warnings, "warning", "warnings").text);
    if (out->length)
        return totals->errors ? "error" : "warning";
    text_add(out, "No findings");
    if (report->program_failed)
        text_add(out, ", but the command failed");
    else if (incomplete)
        text_format(out, ", but %s incomplete", counted(incomplete, "trace is", "traces are").text);
    else if (!totals->launches)
        text_add(out, ", but no launches either");
    else
        return "clean";
    return "warning";
}

static void write_head(FILE *out, const struct report *report)
{
    struct text verdict = {0}, summary = {0};
    const char *style = describe_verdict(&verdict, report);
    fprintf(out,
            "<!DOCTYPE html>\n<html lang=en><meta charset=utf-8>\n"
            "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
            "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
            "<meta name=viewport content=\"width=device-width\">\n"
            "<title>launchtrace: %s</title>\n<style>\n%s</style>\n"
            "<header class=%s><h1>launchtrace: %s</h1>\n",
            verdict.bytes, HTML_STYLE, style, verdict.bytes);
    text_free(&verdict);
    totals_summary(&summary, &report->totals, "run --check all");
    if (report->program_status)
        text_format(&summary, "the command ended with status %d\n", report->program_status);
    write_paragraphs(out, &summary);
    fputs("</header>\n", out);
}

static void write_place(FILE *out, const struct view *view, const char *lead, struct frames frames)
{
    struct frame frame = innermost_own_frame(&frames);
    if (frame.own) {
        struct text place = {0};
        describe_place(&place, view, &frame);
        fprintf(out, "<p class=place>%s <code class=c1>", lead);
        markup_flush(out, &place);
        fputs("</code></p>\n", out);
    }
    ARRAY_FREE(&frames.list);
}

static bool is_about_a_launch(const struct view *view, const struct finding *finding)
{
    return finding->launches.count &&
           catalog_site(view->catalog, finding->launches.items[0].work.site)->kind == WORK_LAUNCH;
}

static void write_entry(FILE *out, const struct report *report, const struct entry *entry,
                        bool is_open)
{
    const struct finding *finding = entry->finding;
    struct view view = entry->process->view;
    struct text text = {0};
    fprintf(out, "<details class=%s%s><summary><b>%s</b> ", severity_name(finding->severity),
            is_open ? " open" : "", KINDS[finding->kind].name);
    text_add_printable(&text, finding->message);
    if (finding->error)
        text_format(&text, " (%s)", error_name(finding->error).text);
    markup_flush(out, &text);
    fputs("</summary>\n", out);
    describe_origin(&text, report, entry);
    write_paragraphs(out, &text);
    if (finding->launches.count <= 1)
        write_place(out, &view, is_about_a_launch(&view, finding) ? "launched at" : "called at",
                    frames_of_finding(&view, finding));
    write_place(out, &view, "inside the kernel, at", frames_in_kernel(&view, finding));
    if (is_open)
        html_lanes(out, entry);
    view.colour = true;
    finding_details(&text, &view, finding);
    write_lines(out, &text);
    fputs("</details>\n", out);
}

static void write_findings(FILE *out, const struct report *report)
{
    size_t count = 0;
    for (int severity = SEVERITY_ERROR; severity >= SEVERITY_WARNING; severity--)
        FOR_EACH (entry, &report->entries)
            if (!entry->suppression && entry->labels && (int)entry->finding->severity == severity)
                write_entry(out, report, entry, count++ < MOST_OPEN_FINDINGS);
}

static int by_printf(const void *left, const void *right)
{
    const struct process *a = *(struct process *const *)left, *b = *(struct process *const *)right;
    const struct printf_figures *some = &a->diagnosis.printf.total;
    const struct printf_figures *others = &b->diagnosis.printf.total;
    if (some->lost != others->lost)
        return some->lost > others->lost ? -1 : 1;
    if (some->peak != others->peak)
        return some->peak > others->peak ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static void write_charts(FILE *out, const struct report *report)
{
    ARRAY(struct process *) printers = {0};
    FOR_EACH (process, &report->processes)
        if ((*process)->activity.fills)
            ARRAY_APPEND(&printers, *process);
    if (!printers.count)
        return;
    qsort((void *)printers.items, printers.count, sizeof(struct process *), by_printf);
    fputs("<h2>The printf buffer</h2>\n"
          "<p>How full it was each time the driver printed it. Red bars lost output.</p>\n",
          out);
    for (size_t i = 0; i < printers.count && i < MOST_CHARTS; i++) {
        const struct process *process = printers.items[i];
        const struct printf_usage *usage = &process->diagnosis.printf;
        struct text title = {0};
        describe_process(&title, process->view.catalog);
        text_add(&title, ": ");
        describe_printf(&title, &usage->total, usage->capacity);
        write_paragraphs(out, &title);
        html_fill_chart(out, process);
    }
    if (printers.count > MOST_CHARTS)
        fprintf(out, "<p>and %s that lost no more</p>\n",
                counted(printers.count - MOST_CHARTS, "process", "processes").text);
    ARRAY_FREE(&printers);
}

static void begin_list(FILE *out, const char *title, const char *headings)
{
    fprintf(out,
            "<h2>%s</h2>\n<input type=search placeholder=Filter aria-label=\"Filter %s\" hidden>"
            "<div class=scroll><table class=list><thead><tr>%s<tbody>\n",
            title, title, headings);
}

static void end_list(FILE *out, size_t count, const char *option)
{
    fputs("</table></div>\n", out);
    if (count > MOST_ROWS)
        fprintf(out, "<p>and %s more; %s picks some</p>\n", grouped(count - MOST_ROWS).text,
                option);
}

static void write_launches(FILE *out, const struct report *report)
{
    struct launch_table table = launch_table_of(report);
    begin_list(out, "Launches",
               "<th class=number>launches<th>kernel<th>called from<th>shapes"
               "<th class=number>printf bytes");
    for (size_t i = 0; i < table.rows.count && i < MOST_ROWS; i++) {
        const struct merged_row *row = &table.rows.items[i];
        fprintf(out, "<tr><td class=number>%s <td><code>", grouped(row->sum.launches).text);
        markup_write_bytes(out, row->title.bytes, row->name_length);
        fputs("</code> <td>", out);
        markup_write(out, row->title.bytes + row->name_length + strlen(" at "));
        fputs("<td><code>", out);
        markup_write(out, text_string(&row->shapes));
        fputs("</code> <td class=number>", out);
        markup_write(out, printf_bytes_of(row).text);
        fputc('\n', out);
    }
    end_list(out, table.rows.count, "--kernel");
    launch_table_free(&table);
}

struct process_row {
    const struct process *process;
    uint64_t errors, warnings;
};

static int by_trouble(const void *left, const void *right)
{
    const struct process_row *a = left, *b = right;
    int some = a->errors ? 2 : a->warnings > 0, others = b->errors ? 2 : b->warnings > 0;
    int32_t first = a->process->view.catalog->process.rank;
    int32_t second = b->process->view.catalog->process.rank;
    if (some != others)
        return others - some;
    return (first != second ? first < second : a->process->index < b->process->index) ? -1 : 1;
}

static void write_process(FILE *out, const struct process_row *row)
{
    const struct diagnosis *diagnosis = &row->process->diagnosis;
    struct text text = {0};
    fprintf(out, "<tr class=%s><td>", row->errors ? "error" : "warning");
    describe_process(&text, &diagnosis->catalog);
    markup_flush(out, &text);
    fputs(" <td><code>", out);
    describe_command(&text, &diagnosis->catalog);
    markup_flush(out, &text);
    fprintf(out, "</code> <td class=number>%s <td class=number>%s <td><b>%s %s</b> <td>",
            grouped(diagnosis->launches).text, grouped(diagnosis->syncs).text,
            row->errors ? counted(row->errors, "error", "errors").text : "",
            row->warnings ? counted(row->warnings, "warning", "warnings").text : "");
    if (diagnosis->complete)
        fprintf(out, "status %d\n", diagnosis->status);
    else
        fputs("not recorded\n", out);
}

static void write_processes(FILE *out, const struct report *report)
{
    size_t count = report->processes.count;
    struct process_row *rows = alloc_zeroed((count + 1) * sizeof *rows);
    FOR_EACH (process, &report->processes)
        rows[(*process)->index].process = *process;
    FOR_EACH (entry, &report->entries) {
        FOR_EACH (process, &entry->processes) {
            struct process_row *row = &rows[(*process)->index];
            if (!entry->suppression && row->process == *process)
                ++*(entry->finding->severity == SEVERITY_ERROR ? &row->errors : &row->warnings);
        }
    }
    qsort(rows, count, sizeof *rows, by_trouble);
    begin_list(out, "Processes",
               "<th>process<th>command<th class=number>launches<th class=number>syncs"
               "<th>findings<th>exit");
    for (size_t i = 0; i < count && i < MOST_ROWS; i++)
        write_process(out, &rows[i]);
    end_list(out, count, "--process");
    free(rows);
}

static void write_html(struct report *report)
{
    FILE *out = report->out;
    write_head(out, report);
    write_findings(out, report);
    write_charts(out, report);
    write_launches(out, report);
    write_processes(out, report);
    /* Missing binaries are known only once the stacks have been read. */
    struct text caveats = {0};
    describe_caveats(&caveats, report);
    if (caveats.length)
        fputs("<h2>Notes</h2>\n", out);
    write_lines(out, &caveats);
    fprintf(out, "<script>\n%s</script>\n</html>\n", HTML_SCRIPT);
}

const struct format_writer HTML_WRITER = {.end = write_html, .draws = true};
