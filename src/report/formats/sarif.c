/* SARIF 2.1.0, with paths relative to the repository, so that a finding lands on its line. */
#include "report/formats/json_values.h"
#include "report/report.h"

#include <string.h>
#include <unistd.h>

#define SOURCE_ROOT_ID "%SRCROOT%"

/* GitHub refuses a file with more results, more locations in one result, or over 10 MB in gzip. */
enum {
    MOST_RESULTS = 25000,
    MOST_RELATED = 1000,
    MOST_RELATED_IN_ALL = 250000
};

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

/* Null if no frame has a file. It frees the frames. */
static json_object *location_json(const struct roots *roots, struct frames frames)
{
    const struct frame *frame = frame_to_annotate(&frames, roots);
    json_object *location = frame ? json_object_new_object() : NULL;
    if (frame) {
        const char *relative = relative_path(roots, frame->file);
        json_object *physical = json_put(location, "physicalLocation", json_object_new_object());
        json_object *artifact = json_put(physical, "artifactLocation", json_object_new_object());
        json_put(artifact, "uri",
                 relative ? uri_json("", relative) : uri_json("file://", frame->file));
        if (relative)
            json_put(artifact, "uriBaseId", json_text(SOURCE_ROOT_ID));
        if (frame->line)
            json_put(json_put(physical, "region", json_object_new_object()), "startLine",
                     json_count(frame->line));
    }
    ARRAY_FREE(&frames.list);
    return location;
}

/* GitHub refuses the whole file if one result has no location. */
static json_object *program_location(const struct catalog *catalog)
{
    const char *program = catalog->command.count
                              ? file_name_of(catalog_string(catalog, catalog->command.items[0]))
                              : "";
    json_object *location = json_object_new_object();
    json_object *physical = json_put(location, "physicalLocation", json_object_new_object());
    json_object *artifact = json_put(physical, "artifactLocation", json_object_new_object());
    json_put(artifact, "uri", uri_json("", *program ? program : "launchtrace"));
    return location;
}

/* Where an object with the same content is noted. */
static void *place_of_equal(struct map *seen, json_object *object, size_t size)
{
    size_t length = 0;
    const char *content =
        json_object_to_json_string_length(object, JSON_C_TO_STRING_PLAIN, &length);
    if (!content)
        alloc_failed();
    return map_insert(seen, content, length, size);
}

/* The findings with one kind, message and place. */
struct result {
    json_object *object;
    enum severity severity;
    uint64_t count;
    ARRAY(const struct entry *) entries;
};

static void add_to_result(struct map *results, const struct roots *roots, const struct entry *entry)
{
    const struct finding *finding = entry->finding;
    const struct view *view = &entry->process->view;
    struct text message = {0};
    text_add_printable(&message, finding->message);
    char *help = help_for(view, finding);
    if (help) {
        text_add(&message, "\nhelp: ");
        text_add_printable(&message, help);
    }
    free(help);
    json_object *object = json_object_new_object();
    json_put(object, "ruleId", json_text(KINDS[finding->kind].name));
    json_put(object, "ruleIndex", json_count(finding->kind));
    json_put(object, "level", json_text(severity_name(finding->severity)));
    json_put(object, "message", message_json(text_string(&message)));
    text_free(&message);
    json_object *location = location_json(roots, frames_of_finding(view, finding));
    json_append(json_put(object, "locations", json_object_new_array()),
                location ? location : program_location(view->catalog));

    struct result *result = place_of_equal(results, object, sizeof *result);
    json_object_put(result->object);
    result->object = object;
    result->severity = finding->severity;
    result->count += entry->count;
    ARRAY_APPEND(&result->entries, entry);
}

struct related {
    const struct roots *roots;
    json_object *list;
    struct map seen;
    size_t most;
};

static void add_related(struct related *related, struct frames frames, const char *message)
{
    json_object *location = location_json(related->roots, frames);
    if (!location)
        return;
    json_put(location, "message", message_json(message ? message : ""));
    bool *was_seen = place_of_equal(&related->seen, location, sizeof *was_seen);
    if (*was_seen || map_count(&related->seen) > related->most) {
        json_object_put(location);
        return;
    }
    *was_seen = true;
    json_put(json_append(related->list, location), "id", json_count(map_count(&related->seen)));
}

/* The other suspects come last, since they may be too many. Returns how many were left out. */
static size_t put_related(const struct result *result, const struct roots *roots, size_t most)
{
    json_object *list = json_put(result->object, "relatedLocations", json_object_new_array());
    struct related related = {roots, list, .most = most};
    FOR_EACH (entry, &result->entries) {
        const struct finding *finding = (*entry)->finding;
        const struct view *view = &(*entry)->process->view;
        add_related(&related, frames_in_kernel(view, finding), "inside the kernel");
        if (finding->launches.count)
            add_related(&related, frames_of(view, finding->noticed.stack, 0),
                        finding->noticed.message);
        FOR_EACH (note, &finding->notes)
            add_related(&related, frames_of(view, note->stack, 0), note->message);
        for (size_t i = 1; i < finding->launches.count; i++)
            add_related(&related, frames_of_work(view, &finding->launches.items[i].work),
                        "another suspect");
    }
    size_t left_out = map_count(&related.seen) - json_object_array_length(list);
    map_clear(&related.seen);
    return left_out;
}

static void put_notification(json_object *run, size_t results, size_t locations)
{
    char *text = alloc_format("%s and %s are left out, to stay within GitHub's limits; the JSON "
                              "report has all",
                              counted(results, "result", "results").text,
                              counted(locations, "related location", "related locations").text);
    json_object *invocation = json_append(json_put(run, "invocations", json_object_new_array()),
                                          json_object_new_object());
    json_put(invocation, "executionSuccessful", json_object_new_boolean(true));
    json_object *list = json_put(invocation, "toolExecutionNotifications", json_object_new_array());
    json_put(json_append(list, json_object_new_object()), "message", message_json(text));
    free(text);
}

/* Where there are too many, errors have the first claim. */
static void put_results(json_object *run, const struct map *results, const struct roots *roots)
{
    size_t errors = 0, locations_left_out = 0;
    MAP_FOR_EACH (struct result, result, results)
        errors += result->severity == SEVERITY_ERROR && errors < MOST_RESULTS;
    size_t room[] = {[SEVERITY_ERROR] = errors, [SEVERITY_WARNING] = MOST_RESULTS - errors};
    size_t kept = map_count(results) < MOST_RESULTS ? map_count(results) : MOST_RESULTS;
    size_t most =
        kept * MOST_RELATED > MOST_RELATED_IN_ALL ? MOST_RELATED_IN_ALL / kept : MOST_RELATED;
    json_object *list = json_put(run, "results", json_object_new_array());
    MAP_FOR_EACH (struct result, result, results) {
        if (room[result->severity]) {
            room[result->severity]--;
            json_put(result->object, "occurrenceCount", json_count(result->count));
            locations_left_out += put_related(result, roots, most);
            json_append(list, json_object_get(result->object));
        }
        json_object_put(result->object);
        ARRAY_FREE(&result->entries);
    }
    if (locations_left_out || kept < map_count(results))
        put_notification(run, map_count(results) - kept, locations_left_out);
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
    struct map results = {0};
    FOR_EACH (entry, &report->entries)
        if (!entry->suppression)
            add_to_result(&results, &roots, entry);
    put_results(run, &results, &roots);
    map_clear(&results);
    json_write_indented(report->out, log, "");
    fputc('\n', report->out);
    free(roots.given);
    free(roots.real);
}

const struct format_writer SARIF_WRITER = {.end = write_sarif};
