#include "present/finding_text.h"

#include "diagnose/sanitizer.h"
#include "present/source.h"
#include "symbols/operations.h"
#include "trace/errors.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_SUSPECTS_SHOWN = 10,
    WIDEST_ALIGNED_NAME = 36
};

#define FRAME_INDENT "      "

static void paint(struct text *out, const struct view *view, const char *code)
{
    if (view->colour)
        text_format(out, "\033[%sm", code);
}

bool wants_colour(int file)
{
    const char *terminal = getenv("TERM"), *refusal = getenv("NO_COLOR");
    return isatty(file) && !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0);
}

void finding_headline(struct text *out, const struct view *view, const struct finding *finding)
{
    text_add(out, LOG_PREFIX);
    paint(out, view, finding->severity == SEVERITY_ERROR ? "1;31" : "1;33");
    text_format(out, "%s[%s]", severity_name(finding->severity), KINDS[finding->kind].name);
    paint(out, view, "0;1");
    text_add(out, ": ");
    text_add_printable(out, finding->message);
    paint(out, view, "0");
    if (finding->error)
        text_format(out, " (%s)", error_name(finding->error).text);
    text_add(out, "\n");
}

static void add_frame(struct text *out, const struct view *view, const struct frame *frame,
                      size_t width)
{
    text_add(out, FRAME_INDENT);
    size_t start = out->length;
    describe_name(out, *frame->function ? frame->function : "?");
    size_t used = out->length - start;
    text_format(out, "%*s", (int)(used < width ? width - used : 0) + 3, "");
    describe_place(out, view, frame);
    text_add(out, "\n");
}

static bool is_shown(const struct view *view, const struct frame *frame)
{
    return view->options->frames == FRAMES_ALL || frame->own || frame->explains;
}

static void add_source(struct text *out, const struct view *view, const struct frame *frame,
                       const char *binary)
{
    char *line = source_line(view, frame, frame->on_device ? binary : frame->module);
    if (line && *line) {
        text_add(out, FRAME_INDENT "    ");
        paint(out, view, "1");
        text_add_printable(out, line);
        paint(out, view, "0");
        text_add(out, "\n");
    }
    free(line);
}

/* `binary` holds the kernel that device frames are in. Null leaves the source line out. */
static void add_frames(struct text *out, const struct view *view, struct frames frames,
                       const char *binary)
{
    size_t width = 0, folded = 0;
    mark_operation(view, &frames);
    FOR_EACH (frame, &frames.list) {
        size_t length = strlen(frame->function);
        if (is_shown(view, frame) && length > width && length <= WIDEST_ALIGNED_NAME)
            width = length;
    }
    FOR_EACH (frame, &frames.list) {
        if (is_shown(view, frame))
            add_frame(out, view, frame, width);
        else
            folded++;
        if (frame->own && binary) {
            add_source(out, view, frame, binary);
            binary = NULL;
        }
    }
    if (folded) {
        paint(out, view, "2");
        text_format(out, FRAME_INDENT "(%s folded)",
                    counted(folded, "library frame", "library frames").text);
        paint(out, view, "0");
        text_add(out, "\n");
    }
    if (frames.python_is_waiting)
        text_add(out, FRAME_INDENT "(the Python frames are those of the thread in backward)\n");
    if (frames.cut)
        text_add(out, FRAME_INDENT "(outer frames were not recorded)\n");
    ARRAY_FREE(&frames.list);
}

static void add_arguments(struct text *out, const struct suspect *suspect)
{
    FOR_EACH (argument, &suspect->arguments) {
        text_add(out, argument == suspect->arguments.items ? "    arguments: " : ", ");
        text_add_printable(out, argument->as_integer ? argument->as_integer : argument->value);
    }
    text_add(out, suspect->arguments.count ? "\n" : "");
}

static void add_occasion(struct text *out, struct occasion occasion)
{
    if (!occasion.names.length && occasion.repeat <= 1)
        return;
    text_add(out, occasion.names.length ? "    in " : "    ");
    describe_ranges(out, &occasion);
    if (occasion.repeat > 1)
        text_format(out, "%sthe %s launch from here", occasion.names.length ? "; " : "",
                    ordinal(occasion.repeat).text);
    text_add(out, "\n");
}

static void add_suspect(struct text *out, const struct view *view, const struct finding *finding,
                        const struct suspect *suspect)
{
    const struct work_event *work = &suspect->work;
    const struct site *site = catalog_site(view->catalog, work->site);
    text_add(out, finding_has_suspects(finding) ? "  suspect: " : "  ");
    if (site->flags & SITE_NODE_CALL)
        text_add(out, "graph node: ");
    else if (site->flags & SITE_CAPTURED)
        text_add(out, work->number ? "node of " : "captured launch: ");
    if (work->number)
        text_format(out, "launch #%" PRIu64 ": ", work->number);
    describe_work(out, view, work);
    if (!(site->flags & SITE_NODE_CALL)) {
        text_add(out, " on ");
        describe_stream(out, view, work->stream);
    }
    text_add(out, "\n");
    add_occasion(out, occasion_of_work(view, work));
    add_arguments(out, suspect);
    add_frames(out, view, frames_of_work(view, work), "");
}

static void add_suspects(struct text *out, const struct view *view, const struct finding *finding)
{
    /* Every call site gets its turn, since the culprit could be at any of them. */
    struct map shown = {0};
    size_t left_out = 0;
    FOR_EACH (suspect, &finding->launches) {
        bool *site_shown = MAP_INSERT(&shown, suspect->work.site, bool);
        if (*site_shown && finding->launches.count > MOST_SUSPECTS_SHOWN)
            left_out++;
        else
            add_suspect(out, view, finding, suspect);
        *site_shown = true;
    }
    map_clear(&shown);
    if (left_out)
        text_format(out, "  and %s more from the same call sites\n", grouped(left_out).text);
}

static void add_line(struct text *out, const struct view *view, const char *lead,
                     const char *message)
{
    text_add(out, "  ");
    if (lead) {
        paint(out, view, "1;36");
        text_add(out, lead);
        paint(out, view, "0");
        text_add(out, ": ");
    }
    text_add_printable(out, message);
    text_add(out, "\n");
}

static void add_device_stack(struct text *out, const struct view *view,
                             const struct finding *finding)
{
    struct frames launch = frames_of_finding(view, finding);
    const char *binary = innermost_own_frame(&launch).module;
    add_line(out, view, NULL, "inside the kernel, at");
    add_frames(out, view, frames_in_kernel(view, finding), binary ? binary : "");
    ARRAY_FREE(&launch.list);
}

/* Beside a launch, the call is not at fault, and its source would only distract. */
static void add_noticing_call(struct text *out, const struct view *view,
                              const struct finding *finding)
{
    add_line(out, view, NULL, finding->noticed.message);
    add_occasion(out, catalog_occasion(view->catalog, finding->call.thread, finding->call.time));
    add_frames(out, view, frames_of(view, finding->noticed.stack, 0),
               finding->launches.count ? NULL : "");
}

void finding_notes(struct text *out, const struct view *view, const struct finding *finding,
                   size_t first)
{
    for (size_t i = first; i < finding->notes.count; i++) {
        add_line(out, view, "note", finding->notes.items[i].message);
        add_frames(out, view, frames_of(view, finding->notes.items[i].stack, 0), "");
    }
}

static void suggest_debug_information(struct text *out, const struct view *view,
                                      const struct finding *finding)
{
    struct frames frames = frames_of_finding(view, finding);
    struct frame frame = innermost_own_frame(&frames);
    if (frame.own && !*frame.file) {
        char *message =
            alloc_format("no source lines were found for %s; compiling with -g adds them",
                         file_name_of(frame.module));
        add_line(out, view, "note", message);
        free(message);
    }
    ARRAY_FREE(&frames.list);
}

void finding_details(struct text *out, const struct view *view, const struct finding *finding)
{
    if (finding->label) {
        text_add(out, "  label: ");
        text_add_printable(out, catalog_string(view->catalog, finding->label));
        text_add(out, "\n");
    }
    add_suspects(out, view, finding);
    if (finding->device_stack.count)
        add_device_stack(out, view, finding);
    if (finding->noticed.message)
        add_noticing_call(out, view, finding);
    finding_notes(out, view, finding, 0);
    suggest_debug_information(out, view, finding);
    char *help = help_for(view, finding);
    char *command =
        view->options->sanitizer_command ? sanitizer_command(view->catalog, finding) : NULL;
    if (help)
        add_line(out, view, "help", help);
    if (command)
        add_line(out, view, "help", command);
    free(command);
    free(help);
}
