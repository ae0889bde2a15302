/* A suppressions file that accepts the report's findings. */
#include "report/report.h"

void report_suggest_suppressions(struct text *out, const struct report *report)
{
    struct map written = {0};
    FOR_EACH (entry, &report->entries) {
        if (entry->suppression)
            continue;
        struct text text = {0};
        suppression_generate(&text, &entry->process->view, entry->finding);
        bool *was_written = map_insert(&written, text.bytes, text.length, sizeof *was_written);
        if (!*was_written)
            text_format(out, "%s\n", text.bytes);
        *was_written = true;
        text_free(&text);
    }
    map_clear(&written);
}

static void write_suppressions(struct report *report)
{
    struct text out = {0};
    report_suggest_suppressions(&out, report);
    fputs(text_string(&out), report->out);
    text_free(&out);
}

const struct format_writer SUPPRESSIONS_WRITER = {.end = write_suppressions};
