/* SARIF 2.1.0, with paths relative to the repository, so that a finding lands on its line. */
#include "report/formats/json_values.h"
#include "report/report.h"

#include <string.h>
#include <unistd.h>

#define SOURCE_ROOT_ID "%SRCROOT%"

struct roots {
    char *given, *real; /* without a final slash; they differ behind a symbolic link */
};

static char *enclosing_checkout(void)
{
    char *here = realpath(".", NULL);
    struct text folder = {0};
    text_add(&folder, here ? here : "");
    while (folder.length) {
        char *marker = alloc_format("%s/.git", folder.bytes);
        bool found = access(marker, F_OK) == 0;
        free(marker);
        if (found) {
            free(here);
            return text_take(&folder);
        }
        text_truncate(&folder, (size_t)(file_name_of(folder.bytes) - folder.bytes) - 1);
    }
    text_free(&folder);
    return here ? here : alloc_string("");
}

static struct roots find_roots(const char *option)
{
    struct roots roots = {.given = option ? alloc_string(option) : enclosing_checkout()};
    roots.real = realpath(roots.given, NULL);
    if (!roots.real)
        roots.real = alloc_string(roots.given);
    while (ends_with(roots.given, "/"))
        roots.given[strlen(roots.given) - 1] = '\0';
    return roots;
}

/* Null for a file outside the repository. */
static const char *relative_path(const struct roots *roots, const char *path)
{
    const char *candidates[] = {roots->given, roots->real};
    for (size_t i = 0; i < COUNT_OF(candidates); i++)
        if (starts_with(path, candidates[i]) && path[strlen(candidates[i])] == '/')
            return path + strlen(candidates[i]) + 1;
    if (*path == '/' || *path == '<' || !*path)
        return NULL;
    return starts_with(path, "./") ? path + 2 : path;
}

static json_object *uri_json(const char *scheme, const char *path)
{
    struct text uri = {0};
    text_add(&uri, scheme);
    for (; *path; path++) {
        bool plain = (*path >= 'a' && *path <= 'z') || (*path >= 'A' && *path <= 'Z') ||
                     (*path >= '0' && *path <= '9') || strchr("/-._~", *path);
        text_format(&uri, plain ? "%c" : "%%%02X", (unsigned char)*path);
    }
    json_object *value = json_text(uri.bytes);
    text_free(&uri);
    return value;
}

/* In a SARIF message, brackets make links and braces make placeholders. */
static json_object *message_json(const char *text)
{
    struct text escaped = {0};
    for (; *text; text++) {
        if (strchr("[]\\", *text))
            text_add(&escaped, "\\");
        text_add_bytes(&escaped, text, 1);
        if (strchr("{}", *text))
            text_add_bytes(&escaped, text, 1);
    }
    json_object *message = json_object_new_object();
    json_put(message, "text", json_text(escaped.length ? escaped.bytes : " "));
    text_free(&escaped);
    return message;
}

static const struct frame *frame_to_annotate(const struct frames *frames, const struct roots *roots)
{
    const struct frame *outside = NULL;
    FOR_EACH (frame, &frames->list) {
        if (frame->own && relative_path(roots, frame->file))
            return frame;
        if (!outside && frame->own && frame->file[0] == '/')
            outside = frame;
    }
    return outside;
}

/* Frees the frames. */
static void add_location(json_object *locations, const struct roots *roots, struct frames frames,
                         const char *message)
{
    const struct frame *frame = frame_to_annotate(&frames, roots);
    if (frame) {
        const char *relative = relative_path(roots, frame->file);
        json_object *location = json_append(locations, json_object_new_object());
        json_object *physical = json_put(location, "physicalLocation", json_object_new_object());
        json_object *artifact = json_put(physical, "artifactLocation", json_object_new_object());
        json_put(artifact, "uri",
                 relative ? uri_json("", relative) : uri_json("file://", frame->file));
        if (relative)
            json_put(artifact, "uriBaseId", json_text(SOURCE_ROOT_ID));
        if (frame->line)
            json_put(json_put(physical, "region", json_object_new_object()), "startLine",
                     json_count(frame->line));
        if (message) {
            json_put(location, "id", json_count(json_object_array_length(locations)));
            json_put(location, "message", message_json(message));
        }
    }
    ARRAY_FREE(&frames.list);
}

/* GitHub refuses the whole file if one result has no location. */
static void add_program_as_location(json_object *locations, const struct catalog *catalog)
{
    const char *program = catalog->command.count
                              ? file_name_of(catalog_string(catalog, catalog->command.items[0]))
                              : "";
    json_object *location = json_append(locations, json_object_new_object());
    json_object *physical = json_put(location, "physicalLocation", json_object_new_object());
    json_object *artifact = json_put(physical, "artifactLocation", json_object_new_object());
    json_put(artifact, "uri", uri_json("", *program ? program : "launchtrace"));
}

static void put_locations(json_object *result, const struct roots *roots, const struct entry *entry)
{
    const struct finding *finding = entry->finding;
    const struct view *view = &entry->process->view;
    json_object *locations = json_put(result, "locations", json_object_new_array());
    add_location(locations, roots, frames_of_finding(view, finding), NULL);
    if (!json_object_array_length(locations))
        add_program_as_location(locations, view->catalog);
    json_object *related = json_put(result, "relatedLocations", json_object_new_array());
    add_location(related, roots, frames_in_kernel(view, finding), "inside the kernel");
    for (size_t i = 1; i < finding->launches.count; i++)
        add_location(related, roots, frames_of_work(view, &finding->launches.items[i].work),
                     "another suspect");
    if (finding->launches.count)
        add_location(related, roots, frames_of(view, finding->noticed.stack, 0),
                     finding->noticed.message);
    FOR_EACH (note, &finding->notes)
        add_location(related, roots, frames_of(view, note->stack, 0), note->message);
}

static json_object *result_json(const struct roots *roots, const struct entry *entry)
{
    const struct finding *finding = entry->finding;
    struct text message = {0};
    text_add_printable(&message, finding->message);
    char *help = help_for(&entry->process->view, finding);
    if (help) {
        text_add(&message, "\nhelp: ");
        text_add_printable(&message, help);
    }
    free(help);
    json_object *result = json_object_new_object();
    json_put(result, "ruleId", json_text(KINDS[finding->kind].name));
    json_put(result, "ruleIndex", json_count(finding->kind));
    json_put(result, "level", json_text(severity_name(finding->severity)));
    json_put(result, "message", message_json(text_string(&message)));
    json_put(result, "occurrenceCount", json_count(entry->count));
    put_locations(result, roots, entry);
    text_free(&message);
    return result;
}

static json_object *tool_json(void)
{
    json_object *tool = json_object_new_object();
    json_object *driver = json_put(tool, "driver", json_object_new_object());
    json_put(driver, "name", json_text("launchtrace"));
    json_put(driver, "version", json_text(LAUNCHTRACE_VERSION));
    json_object *rules = json_put(driver, "rules", json_object_new_array());
    for (int kind = 0; kind < FINDING_KIND_COUNT; kind++) {
        json_object *rule = json_append(rules, json_object_new_object());
        json_put(rule, "id", json_text(KINDS[kind].name));
        json_put(rule, "shortDescription", message_json(KINDS[kind].summary));
        json_object *help = json_put(rule, "help", message_json(KINDS[kind].explanation));
        json_put(help, "markdown", json_text(KINDS[kind].explanation));
    }
    return tool;
}

static void write_sarif(struct report *report)
{
    struct roots roots = find_roots(report->options->source_root);
    json_object *log = json_object_new_object();
    json_put(log, "$schema", json_text("https://json.schemastore.org/sarif-2.1.0.json"));
    json_put(log, "version", json_text("2.1.0"));
    json_object *run =
        json_append(json_put(log, "runs", json_object_new_array()), json_object_new_object());
    json_put(run, "tool", tool_json());
    json_object *results = json_put(run, "results", json_object_new_array());
    FOR_EACH (entry, &report->entries)
        if (!entry->suppression)
            json_append(results, result_json(&roots, entry));
    json_write_indented(report->out, log, "");
    fputc('\n', report->out);
    free(roots.given);
    free(roots.real);
}

const struct format_writer SARIF_WRITER = {.end = write_sarif};
