#include "report/formats/html_figures.h"

#include "report/formats/markup.h"
#include "trace/errors.h"
#include "trace/names.h"

#include <inttypes.h>

/* The first of the finding's launches that the call submitted, and how many it did. */
static const struct suspect *suspect_in(const struct call *call, const struct finding *finding,
                                        size_t *count)
{
    const struct suspect *first = NULL;
    *count = 0;
    FOR_EACH (suspect, &finding->launches)
        if (call_submitted(call, &suspect->work) && !(*count)++)
            first = suspect;
    return first;
}

/* The lines of one box. */
struct box {
    const char *style;
    struct text role, name, place, whole;
};

static void describe_line(struct box *box, const struct view *view, struct frame frame)
{
    if (frame.function) {
        frame.file = file_name_of(frame.file);
        describe_place(&box->place, view, &frame);
        text_format(&box->whole, " at %s", text_string(&box->place));
    }
}

/* A box has no room for namespaces, which a framework's kernels all share. */
static void describe_briefly(struct text *out, const struct view *view, const struct site *site)
{
    char *name = name_identifier(
        site->kind == WORK_LAUNCH ? catalog_kernel_name(view->catalog, site->kernel) : "");
    if (*name)
        text_add_printable(out, name);
    else
        describe_site(out, view, site);
    free(name);
}

static void describe_work_box(struct box *box, const struct entry *entry, const struct call *call)
{
    const struct view *view = &entry->process->view;
    size_t count;
    const struct suspect *suspect = suspect_in(call, entry->finding, &count);
    const struct work_event *work = count == 1 ? &suspect->work : &call->work;
    const struct site *site = catalog_site(view->catalog, work->site);
    box->style = !suspect ? "work" : finding_has_suspects(entry->finding) ? "suspect" : "named";
    if (work->number)
        text_format(&box->role, "#%" PRIu64 " ", work->number);
    if (suspect && finding_has_suspects(entry->finding))
        text_add(&box->role, count > 1 ? counted(count, "suspect", "suspects").text : "suspect");
    else if (call->kind == CALL_REFUSED)
        text_add(&box->role, "refused");
    else if (suspect)
        text_add(&box->role, KINDS[entry->finding->kind].name);
    else if (site->flags & SITE_CAPTURED)
        text_add(&box->role, "captured");
    describe_briefly(&box->name, view, site);
    describe_work(&box->whole, view, work);
    describe_line(box, view,
                  call_site_of(view, site->stack, catalog_kernel_of(view->catalog, work)));
}

static void describe_sync_box(struct box *box, const struct entry *entry, const struct call *call)
{
    const struct view *view = &entry->process->view;
    const struct sync_event *sync = &call->sync;
    bool is_alone = !entry->finding->launches.count;
    box->style = !call->noticed ? "sync" : is_alone ? "named" : "noticed";
    text_add(&box->role, !call->noticed ? "sync"
                         : is_alone     ? KINDS[entry->finding->kind].name
                                        : "noticed here");
    const char *function = catalog_function(view->catalog, sync->origin.stack);
    text_add_printable(&box->name, function);
    text_add_printable(&box->whole, function);
    if (call->kind == CALL_SYNC)
        text_format(&box->whole, ", waited %s", duration(sync->duration).text);
    if (sync->error)
        text_format(&box->whole, ", returned %s", error_name(sync->error).text);
    describe_line(box, view, call_site_of(view, sync->origin.stack, 0));
}

/* A place that is too long loses its start, and keeps its line number. */
static void write_box(FILE *out, const struct entry *entry, const struct call *call)
{
    struct box box = {0};
    (call_is_work(call) ? describe_work_box : describe_sync_box)(&box, entry, call);
    fprintf(out, "<div class=\"box %s\" title=\"", box.style);
    markup_flush(out, &box.whole);
    fputs("\"><small>", out);
    markup_flush(out, &box.role);
    fputs("</small><b>", out);
    markup_flush(out, &box.name);
    fputs("</b><small dir=rtl><bdi dir=ltr>", out);
    markup_flush(out, &box.place);
    fputs("</bdi></small></div>", out);
}

static void write_lane(FILE *out, const struct entry *entry, uint32_t stream)
{
    struct text name = {0};
    if (stream)
        describe_stream(&name, &entry->process->view, stream);
    else
        text_add(&name, "other calls");
    fputs("<tr><th>", out);
    markup_flush(out, &name);
    FOR_EACH (call, &entry->replayed->scene.calls) {
        fputs(call->follows_gap ? "<td class=gap>&#8943;<td>" : "<td>", out);
        if (call_stream(call) == stream)
            write_box(out, entry, call);
    }
    fputc('\n', out);
}

static bool has_same_ranges(const struct call *a, const struct call *b)
{
    const struct text *some = &a->occasion.names, *others = &b->occasion.names;
    return some->length == others->length &&
           memcmp(text_string(some), text_string(others), some->length) == 0;
}

static void write_ranges(FILE *out, const struct scene *scene)
{
    fputs("<tr class=ranges><th>ranges", out);
    const struct call *end = scene->calls.items + scene->calls.count;
    for (const struct call *first = scene->calls.items, *next; first < end; first = next) {
        for (next = first + 1; next < end && !next->follows_gap && has_same_ranges(first, next);)
            next++;
        fprintf(out, "%s<td colspan=%td>", first->follows_gap ? "<td class=gap>" : "",
                next - first);
        struct text names = {0};
        describe_ranges(&names, &first->occasion);
        if (names.length) {
            fputs("<div class=range title=\"", out);
            markup_write(out, names.bytes);
            fputs("\">", out);
            markup_flush(out, &names);
            fputs("</div>", out);
        }
        text_free(&names);
    }
    fputc('\n', out);
}

/* The scene's stream with the next higher number, or `after` if there is none. */
static uint32_t next_lane(const struct scene *scene, uint32_t after)
{
    uint32_t next = after;
    FOR_EACH (call, &scene->calls) {
        uint32_t stream = call_stream(call);
        if (stream > after && (next == after || stream < next))
            next = stream;
    }
    return next;
}

void html_lanes(FILE *out, const struct entry *entry)
{
    const struct scene *scene = &entry->replayed->scene;
    if (!scene->calls.count)
        return;
    bool has_ranges = false, has_streamless = false;
    fprintf(out,
            "<table class=lanes style=--calls:%zu><caption>The host's calls, from left to right. "
            "The GPU's times are not recorded.</caption><colgroup><col class=name>",
            scene->calls.count);
    FOR_EACH (call, &scene->calls) {
        fputs(call->follows_gap ? "<col class=gap><col>" : "<col>", out);
        has_ranges |= call->occasion.names.length > 0;
        has_streamless |= !call_stream(call);
    }
    fputs("</colgroup>\n", out);
    if (has_ranges)
        write_ranges(out, scene);
    for (uint32_t stream = 0, next; (next = next_lane(scene, stream)) != stream; stream = next)
        write_lane(out, entry, next);
    if (has_streamless)
        write_lane(out, entry, 0);
    fputs("</table>\n", out);
}

enum {
    CHART_LEFT = 50,
    CHART_TOP = 10,
    CHART_WIDTH = 1024,
    CHART_HEIGHT = 100,
    THINNEST_BAR = 2
};

static void write_bar(FILE *out, const struct activity *activity, size_t index, size_t count)
{
    const struct fill *fill = &activity->fills[index];
    double share = fill->peak < fill->capacity ? (double)fill->peak / (double)fill->capacity : 1;
    int height = (int)(share * CHART_HEIGHT), width = CHART_WIDTH / (int)count;
    height = height < THINNEST_BAR ? THINNEST_BAR : height;
    fprintf(out, "<rect class=%s x=%zu y=%d width=%d height=%d><title>after %s: %s of %s bytes",
            fill->lost ? "lost" : "kept", CHART_LEFT + index * CHART_WIDTH / count,
            CHART_TOP + CHART_HEIGHT - height, width - 1, height,
            duration(index * activity->stretch).text, grouped(fill->peak).text,
            grouped(fill->capacity).text);
    if (fill->drains > 1)
        fprintf(out, ", the fullest of %s", grouped(fill->drains).text);
    if (fill->lost)
        fprintf(out, "; lost at least %s", grouped(fill->lost).text);
    fputs("</title></rect>", out);
}

void html_fill_chart(FILE *out, const struct process *process)
{
    const struct activity *activity = &process->activity;
    size_t count = FILL_STRETCHES;
    while (!activity->fills[count - 1].drains)
        count--;
    const int right = CHART_LEFT + CHART_WIDTH, bottom = CHART_TOP + CHART_HEIGHT;
    fprintf(out,
            "<svg viewBox=\"0 0 %d %d\" role=img aria-label=\"the printf buffer's fill over time\">"
            "<path d=\"M%d %dH%dM%d %dH%d\"/><text x=0 y=%d>full</text><text x=0 y=%d>empty</text>"
            "<text x=%d y=%d>the first call</text>"
            "<text x=%d y=%d text-anchor=end>%s later</text>\n",
            right, bottom + 20, CHART_LEFT, CHART_TOP, right, CHART_LEFT, bottom, right,
            CHART_TOP + 4, bottom + 4, CHART_LEFT, bottom + 16, right, bottom + 16,
            duration(count * activity->stretch).text);
    for (size_t i = 0; i < count; i++)
        if (activity->fills[i].drains)
            write_bar(out, activity, i, count);
    fputs("</svg>\n", out);
}
