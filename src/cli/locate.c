#include "cli/locate.h"

#include "cli/commands.h"
#include "cli/installation.h"
#include "cli/job.h"
#include "diagnose/sanitizer.h"
#include "trace/names.h"

#include <glob.h>
#include <string.h>

#define SANITIZER_PREFIX "========="

static const struct entry *earliest_fault(const struct report *report)
{
    FOR_EACH (entry, &report->entries)
        if (finding_is_fault(entry->finding) && !entry->suppression)
            return entry;
    return NULL;
}

/* "scatter(float *, long)+0x70 in /src/app.cu:12", with the last part only under -lineinfo. */
static void parse_place(struct located_fault *located, const char *text)
{
    const char *in = strstr(text, " in "), *colon = in ? strrchr(in, ':') : NULL;
    const char *offset = strstr(text, "+0x");
    const char *end = offset ? offset : in ? in : text + strlen(text);
    const char *file = colon ? in + strlen(" in ") : "";
    ARRAY_APPEND(&located->device_stack,
                 (struct device_frame){alloc_format("%.*s", (int)(end - text), text),
                                       alloc_format("%.*s", colon ? (int)(colon - file) : 0, file),
                                       colon ? (uint32_t)strtoul(colon + 1, NULL, 10) : 0});
}

/* An error is a headline, then indented lines. The first with a place on the device counts. */
static void parse_log(struct located_fault *located, FILE *log)
{
    char *line = NULL, *headline = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, log) > 0) {
        if (!starts_with(line, SANITIZER_PREFIX))
            continue;
        line[strcspn(line, "\r\n")] = '\0';
        const char *text = line + strlen(SANITIZER_PREFIX);
        size_t indent = strspn(text, " ");
        text += indent;
        located->is_whole =
            located->what && (indent <= 1 || starts_with(text, "Saved host backtrace"));
        if (located->is_whole)
            break;
        if (indent <= 1) {
            free(headline);
            headline = alloc_string(text);
            if (starts_with(text, "Error: ") && !located->excuse &&
                !strstr(text, "process didn't terminate"))
                located->excuse = alloc_format("compute-sanitizer could not check the command: %s",
                                               text + strlen("Error: "));
        } else if (starts_with(text, "at ") && headline && !located->what) {
            located->what = alloc_string(headline);
            parse_place(located, text + strlen("at "));
        } else if (located->what && starts_with(text, "Device Frame:")) {
            parse_place(located, text + strlen("Device Frame:") +
                                     strspn(text + strlen("Device Frame:"), " "));
        } else if (located->what && starts_with(text, "by thread") && !located->where_in_grid) {
            located->where_in_grid = alloc_string(text);
        } else if (located->what &&
                   (starts_with(text, "Address ") || starts_with(text, "Access ")) &&
                   !located->address) {
            located->address = alloc_string(text);
        }
    }
    free(headline);
    free(line);
}

static void read_logs(struct located_fault *located, const char *scratch)
{
    char *pattern = alloc_format("%s/sanitizer.*", scratch);
    glob_t logs;
    int failure = glob(pattern, 0, NULL, &logs);
    for (size_t i = 0; !failure && i < logs.gl_pathc && !located->what; i++) {
        FILE *log = fopen(logs.gl_pathv[i], "re");
        if (log) {
            parse_log(located, log);
            fclose(log);
        }
    }
    if (!located->what && !located->excuse)
        located->excuse =
            alloc_string(failure ? "compute-sanitizer ended without writing a log"
                                 : "the fault did not come back under compute-sanitizer");
    globfree(&logs);
    free(pattern);
}

/* The sanitizer can take minutes over the rest of a program whose context has died. */
static bool has_an_answer(void *scratch)
{
    struct located_fault so_far = {0};
    read_logs(&so_far, scratch);
    bool is_whole = so_far.is_whole;
    located_fault_free(&so_far);
    return is_whole;
}

static void run_sanitizer(const char *sanitizer, const struct words *options, char **command,
                          const char *scratch)
{
    char *log = alloc_format("%s/sanitizer.%%p", scratch);
    const char *const fixed[] = {sanitizer, "--log-file",          log,  "--target-processes",
                                 "all",     "--report-api-errors", "no", "--print-limit",
                                 "1"};
    ARRAY(char *) words = {0};
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        ARRAY_APPEND(&words, (char *)fixed[i]);
    FOR_EACH (option, &options->list)
        ARRAY_APPEND(&words, *option);
    do
        ARRAY_APPEND(&words, *command);
    while (*command++);
    complain("running the command again under compute-sanitizer, to locate the fault");
    job_run(&(struct job){words.items, .is_quiet = true, .has_served = has_an_answer,
                          .data = (void *)scratch});
    ARRAY_FREE(&words);
    free(log);
}

struct located_fault locate_fault(const struct report *report, char **command, const char *scratch)
{
    const struct entry *entry = earliest_fault(report);
    struct located_fault located = {.was_sought = entry};
    if (!entry)
        return located;
    /* The sanitizer would skip the same number of launches in every process. */
    struct finding finding = *entry->finding;
    finding.launch_is_repeatable &= report->totals.launches == entry->process->diagnosis.launches;
    struct words options = sanitizer_options(entry->process->view.catalog, &finding);
    char *sanitizer = find_sanitizer();
    if (!options.list.count) {
        located.excuse = alloc_string("no suspect is a kernel that compute-sanitizer could check");
    } else if (!sanitizer) {
        located.excuse =
            alloc_string("compute-sanitizer, which comes with the CUDA toolkit, is not on PATH");
    } else {
        run_sanitizer(sanitizer, &options, command, scratch);
        read_logs(&located, scratch);
    }
    free(sanitizer);
    words_free(&options);
    return located;
}

struct settling {
    const struct located_fault *located;
    const struct catalog *catalog;
};

static bool is_on_device_stack(const struct suspect *suspect, const void *data)
{
    const struct settling *settling = data;
    char *kernel = name_identifier(catalog_kernel_name(
        settling->catalog, catalog_kernel_of(settling->catalog, &suspect->work)));
    bool found = false;
    FOR_EACH (frame, &settling->located->device_stack) {
        char *identifier = name_identifier(frame->function);
        const char *after_type = strrchr(identifier, ' ');
        found |= strcmp(after_type ? after_type + 1 : identifier, kernel) == 0;
        free(identifier);
    }
    free(kernel);
    return found;
}

/* Returns a stack for the innermost line of the user's own, or 0 if there are no lines. */
static uint32_t place_in_kernel(const struct located_fault *located, struct process *process,
                                struct finding *finding)
{
    struct frames frames = {0};
    bool had_lines = finding->device_stack.count;
    FOR_EACH (frame, &located->device_stack) {
        if (*frame->file)
            frames_add_place(&frames, &process->view, frame->function, frame->file, frame->line);
        if (*frame->file && !had_lines)
            finding_add_device_frame(finding, frame->function, frame->file, frame->line);
    }
    struct frame own = innermost_own_frame(&frames);
    ARRAY_FREE(&frames.list);
    return own.function
               ? catalog_add_place(&process->diagnosis.catalog, own.function, own.file, own.line)
               : 0;
}

void located_fault_apply(const struct located_fault *located, struct report *report)
{
    const struct entry *entry = located->was_sought ? earliest_fault(report) : NULL;
    if (!entry)
        return;
    struct finding *finding = entry->finding;
    const struct catalog *catalog = &entry->process->diagnosis.catalog;
    if (!located->what) {
        finding_note(finding, 0, "--locate has no answer: %s", located->excuse);
        return;
    }
    uint32_t stack = place_in_kernel(located, entry->process, finding);
    finding_note(finding, stack, "compute-sanitizer, in a second run: %s %s%s%s", located->what,
                 located->where_in_grid ? located->where_in_grid : "on the device",
                 located->address ? ". " : "", located->address ? located->address : "");
    if (!stack)
        finding_note(
            finding, 0,
            "that was in %s, which has no source lines; compiling with -lineinfo adds them",
            located->device_stack.items->function);
    size_t dropped =
        finding_narrow(finding, is_on_device_stack, &(struct settling){located, catalog});
    if (dropped) {
        reword_fault(catalog, finding);
        entry->replayed->shown = (struct shown_event){0}; /* its headline is new */
        finding_note(finding, 0, "that rules out %s",
                     counted(dropped, "other suspect", "other suspects").text);
    }
}

void located_fault_free(struct located_fault *located)
{
    FOR_EACH (frame, &located->device_stack) {
        free(frame->function);
        free(frame->file);
    }
    ARRAY_FREE(&located->device_stack);
    free(located->excuse);
    free(located->what);
    free(located->where_in_grid);
    free(located->address);
}
