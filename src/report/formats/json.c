/* The json format: one document with every process and finding. */
#include "diagnose/sanitizer.h"
#include "report/formats/json_values.h"
#include "report/report.h"

#include <inttypes.h>

enum {
    JSON_VERSION = 1
};

static json_object *printf_json(const struct diagnosis *diagnosis)
{
    const struct printf_figures *total = &diagnosis->printf.total;
    bool counted_lines = diagnosis->catalog.process.flags & PROCESS_COUNTS_PRINTF;
    bool measured = counted_lines && !total->unmeasured;
    json_object *object = json_object_new_object();
    json_put(object, "capacity_bytes",
             json_count_if(diagnosis->printf.capacity, diagnosis->printf.capacity));
    json_put(object, "written_bytes", json_count_if(measured, total->written));
    json_put(object, "peak_bytes", json_count_if(measured, total->peak));
    json_put(object, "lost_bytes", json_count_if(measured && !total->loss_inexact, total->lost));
    json_put(object, "lost_bytes_at_least", json_count(total->lost));
    json_put(object, "printed_lines", json_count_if(counted_lines, total->lines));
    return object;
}

static void put_identity(json_object *object, const struct catalog *catalog)
{
    const struct process_event *process = &catalog->process;
    json_put(object, "pid", json_count_if(process->pid, process->pid));
    json_put(object, "host", json_text(catalog_string(catalog, process->host)));
    json_put(object, "rank", json_count_if(process->rank >= 0, (uint64_t)process->rank));
}

static json_object *string_json(const struct catalog *catalog, uint32_t id)
{
    json_object *text = json_text(catalog_string(catalog, id));
    return text ? text : json_object_new_string("");
}

static json_object *checks_json(uint32_t checks)
{
    json_object *names = json_object_new_array();
    const char *name = option_named("check")->values;
    for (; *name; checks >>= 1) {
        int length = (int)strcspn(name, "|");
        if (checks & 1)
            json_append(names, json_object_new_string_len(name, length));
        name += length + (name[length] == '|');
    }
    return names;
}

static json_object *process_json(const struct diagnosis *diagnosis)
{
    const struct catalog *catalog = &diagnosis->catalog;
    json_object *object = json_object_new_object();
    put_identity(object, catalog);
    json_object *command = json_put(object, "command", json_object_new_array());
    FOR_EACH (word, &catalog->command)
        json_append(command, string_json(catalog, *word));
    json_put(object, "complete", json_object_new_boolean(diagnosis->complete));
    json_put(object, "status", json_count_if(diagnosis->complete, (uint8_t)diagnosis->status));
    json_put(object, "launches", json_count(diagnosis->launches));
    json_put(object, "syncs", json_count(diagnosis->syncs));
    json_put(object, "dropped_events", json_count(diagnosis->dropped_events));
    json_put(object, "printf", printf_json(diagnosis));
    json_put(object, "checks", checks_json(diagnosis->checks.checks));
    json_object *notes = json_put(object, "notes", json_object_new_array());
    FOR_EACH (remark, &diagnosis->remarks)
        json_append(notes, string_json(catalog, *remark));
    return object;
}

static json_object *suspect_json(const struct view *view, const struct suspect *suspect)
{
    json_object *object = json_object_new_object();
    json_put_work(object, view, &suspect->work, occasion_of_work(view, &suspect->work));
    json_object *arguments =
        json_put(object, "arguments", suspect->arguments.count ? json_object_new_array() : NULL);
    FOR_EACH (argument, &suspect->arguments) {
        json_object *item = json_append(arguments, json_object_new_object());
        json_put(item, "type", json_text(argument->type));
        json_put(item, "value", json_text(argument->value));
    }
    json_put(object, "stack", json_frames(frames_of_work(view, &suspect->work)));
    return object;
}

static json_object *note_json(const struct view *view, const struct note *note)
{
    json_object *object = json_object_new_object();
    json_put(object, "message", json_text(note->message));
    json_put(object, "call", json_text(catalog_function(view->catalog, note->stack)));
    json_put(object, "stack", json_frames(frames_of(view, note->stack, 0)));
    return object;
}

static json_object *noticed_json(const struct view *view, const struct finding *finding)
{
    struct occasion occasion =
        catalog_occasion(view->catalog, finding->call.thread, finding->call.time);
    json_object *object = note_json(view, &finding->noticed);
    json_put(object, "ranges", json_ranges(&occasion));
    return object;
}

static void put_and_free(json_object *object, const char *key, char *text)
{
    json_put(object, key, json_text(text));
    free(text);
}

static json_object *access_json(const struct access *access)
{
    static const char *const NAMES[] = {
        [ACCESS_READ] = "read", [ACCESS_WRITE] = "write", [ACCESS_ATOMIC] = "atomic"};
    json_object *object = json_object_new_object();
    json_put(object, "kind", json_text(NAMES[access->kind]));
    put_and_free(object, "address", alloc_format("0x%" PRIx64, access->address));
    json_put(object, "granularity_bytes", json_count(access->granularity));
    return object;
}

static json_object *entry_json(const struct entry *entry)
{
    const struct finding *finding = entry->finding;
    const struct view *view = &entry->process->view;
    json_object *object = json_object_new_object();
    json_put(object, "kind", json_text(KINDS[finding->kind].name));
    json_put(object, "severity", json_text(severity_name(finding->severity)));
    put_identity(object, view->catalog);
    json_put(object, "count", json_count(entry->count));
    json_put(object, "error", json_error(finding->error));
    json_put(object, "message", json_text(finding->message));
    put_and_free(object, "help", help_for(view, finding));
    put_and_free(object, "sanitizer_command", sanitizer_command(view->catalog, finding));
    json_put(object, "access", finding->access.granularity ? access_json(&finding->access) : NULL);
    json_put(object, "device_stack",
             finding->device_stack.count ? json_frames(frames_in_kernel(view, finding)) : NULL);
    json_put(object, "label", json_text(catalog_string(view->catalog, finding->label)));
    json_object *launches = json_put(object, "launches", json_object_new_array());
    FOR_EACH (suspect, &finding->launches)
        json_append(launches, suspect_json(view, suspect));
    json_put(object, "noticed", finding->noticed.message ? noticed_json(view, finding) : NULL);
    json_object *notes = json_put(object, "notes", json_object_new_array());
    FOR_EACH (note, &finding->notes)
        json_append(notes, note_json(view, note));
    json_object *processes = json_put(object, "processes", json_object_new_array());
    FOR_EACH (process, &entry->processes)
        if ((*process)->view.catalog->process.pid)
            put_identity(json_append(processes, json_object_new_object()),
                         (*process)->view.catalog);
    if (entry->suppression)
        json_put(object, "suppression", json_text(entry->suppression->name));
    return object;
}

/* One at a time, since json-c takes many times the memory of the text that it writes. */
static void write_item(FILE *out, json_object *item, size_t index)
{
    fputs(index ? ",\n    " : "\n    ", out);
    json_write_indented(out, item, "    ");
}

static void write_entries(const struct report *report, const char *name, bool suppressed)
{
    size_t count = 0;
    fprintf(report->out, ",\n  \"%s\": [", name);
    FOR_EACH (entry, &report->entries)
        if ((entry->suppression != NULL) == suppressed)
            write_item(report->out, entry_json(entry), count++);
    fputs("\n  ]", report->out);
}

static void write_json(struct report *report)
{
    fprintf(report->out, "{\n  \"version\": %d,\n  \"processes\": [", JSON_VERSION);
    for (size_t i = 0; i < report->processes.count; i++)
        write_item(report->out, process_json(&report->processes.items[i]->diagnosis), i);
    fputs("\n  ]", report->out);
    write_entries(report, "findings", false);
    write_entries(report, "suppressed", true);
    fputs("\n}\n", report->out);
}

const struct format_writer JSON_WRITER = {.end = write_json};
