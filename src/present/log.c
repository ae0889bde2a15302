#include "present/log.h"

#include "base/rare.h"
#include "trace/errors.h"

#include <inttypes.h>
#include <string.h>

enum {
    BRIEF_LINES = 100,
    BRIEF_COPIES = 25, /* of those lines; a model's weights would take them all */
    MOST_SEEN = 8192,
    MOST_PRINTERS_NAMED = 3
};

bool process_passes_filter(const struct options *options, const struct catalog *catalog)
{
    return options->process < 0 || options->process == catalog->process.pid ||
           options->process == catalog->process.rank;
}

static bool launches_chosen_kernel(const struct view *view, const struct site *site)
{
    const char *mangled = catalog_kernel(view->catalog, site->kernel)->mangled;
    return site->kind == WORK_LAUNCH && mangled &&
           symbols_name_matches(view->symbols, view->options->kernel, mangled);
}

RARE static bool runs_chosen_kernel(const struct view *view, const struct work_event *work)
{
    const struct site *site = catalog_site(view->catalog, work->site);
    struct graph_nodes nodes =
        catalog_graph_nodes(view->catalog, site->kind == WORK_GRAPH ? site->kernel : 0);
    bool passes = launches_chosen_kernel(view, site);
    FOR_EACH (node, &nodes.list)
        passes = passes || launches_chosen_kernel(view, catalog_site(view->catalog, node->site));
    ARRAY_FREE(&nodes.list);
    return passes;
}

const struct work_event *work_in(const struct event *event)
{
    if (event->type == EVENT_REFUSAL)
        return &((const struct refusal_event *)event)->launch;
    return event->type == EVENT_WORK ? (const struct work_event *)event : NULL;
}

bool event_passes_filters(const struct view *view, const struct event *event)
{
    int64_t stream = view->options->stream;
    const struct work_event *work = work_in(event);
    if (work)
        return (stream < 0 || stream == work->stream) &&
               (!view->options->kernel || runs_chosen_kernel(view, work));
    const struct sync_event *sync = (const void *)event;
    return event->type != EVENT_SYNC ||
           (!view->options->kernel && (stream < 0 || !sync->stream || stream == sync->stream));
}

static void log_work_unnumbered(struct text *out, const struct view *view,
                                const struct work_event *work)
{
    const struct site *site = catalog_site(view->catalog, work->site);
    describe_work(out, view, work);
    if (site->flags & SITE_NODE_CALL) {
        text_add(out, " as a graph node");
    } else {
        text_add(out, site->flags & SITE_CAPTURED ? " captured from " : " on ");
        describe_stream(out, view, work->stream);
    }
    text_add(out, " at ");
    describe_call_site(out, view, site->stack, catalog_kernel_of(view->catalog, work));
}

void log_work(struct text *out, const struct view *view, const struct work_event *work)
{
    if (work->number)
        text_format(out, "#%" PRIu64 " ", work->number);
    log_work_unnumbered(out, view, work);
}

static void log_sync(struct text *out, const struct view *view, const struct sync_event *sync)
{
    text_add_printable(out, catalog_function(view->catalog, sync->origin.stack));
    describe_transfer(out, transfer_in_sync(sync));
    text_format(out, "%s %s after %s, %s at ", transfer_bytes(transfer_in_sync(sync)) ? "," : "",
                sync->error ? error_name(sync->error).text : "ok",
                counted(sync->launches, "launch", "launches").text, duration(sync->duration).text);
    describe_call_site(out, view, sync->origin.stack, 0);
}

static void log_event(struct text *out, const struct view *view, const struct event *event)
{
    if (event->type == EVENT_SYNC)
        log_sync(out, view, (const struct sync_event *)event);
    else
        log_work(out, view, work_in(event));
    if (event->type == EVENT_REFUSAL)
        text_add(out, ", refused");
}

static void log_printf(struct text *out, const struct view *view, const struct printf_usage *usage)
{
    if (!usage->last_sync.written && !usage->last_sync.text_bytes)
        return;
    text_add(out, "; ");
    describe_printf(out, &usage->last_sync, usage->capacity);
    struct map named = {0};
    FOR_EACH (id, &usage->last_sync_sites) {
        const struct site *site = catalog_site(view->catalog, *id);
        uint32_t key[] = {site->kind, site->kernel};
        if (MAP_FIND(&named, key))
            continue;
        *MAP_INSERT(&named, key, bool) = true;
        if (map_count(&named) <= MOST_PRINTERS_NAMED) {
            text_add(out, map_count(&named) == 1 ? " from " : " or ");
            describe_site(out, view, site);
        }
    }
    if (map_count(&named) > MOST_PRINTERS_NAMED)
        text_format(out, " or %zu more", map_count(&named) - MOST_PRINTERS_NAMED);
    map_clear(&named);
}

static bool first_sight(struct map *seen, const void *key, size_t size)
{
    if (map_count(seen) >= MOST_SEEN)
        map_clear(seen);
    bool *was_seen = map_insert(seen, key, size, sizeof *was_seen);
    bool first = !*was_seen;
    *was_seen = true;
    return first;
}

static bool repeats_its_site(struct event_log *log, const struct work_event *work)
{
    struct logged_shape *last = &log->last_shapes[work->site % COUNT_OF(log->last_shapes)];
    bool repeats = last->site == work->site && dims_are_equal(last->grid, work->grid) &&
                   last->shared_bytes == work->shared_bytes;
    if (!repeats)
        *last = (struct logged_shape){work->site, work->grid, work->shared_bytes};
    return repeats;
}

static bool is_a_copy(const struct view *view, const struct event *event)
{
    return event->type == EVENT_WORK &&
           catalog_site(view->catalog, work_in(event)->site)->kind == WORK_COPY;
}

/* The ids settle most repeats cheaply. Many stacks share a call site, so the text decides. */
static bool is_distinct(struct event_log *log, const struct view *view, const struct event *event)
{
    const struct work_event *work = work_in(event);
    const struct sync_event *sync = (const void *)event;
    bool has_room_for_copy = log->copies < BRIEF_COPIES;
    struct text line = {0};
    if (work) {
        const struct site *site = catalog_site(view->catalog, work->site);
        struct work_event same = {.head.type = event->type, .site = work->site};
        bool has_shape = site->kind == WORK_LAUNCH || (is_a_copy(view, event) && has_room_for_copy);
        if (has_shape) {
            same.grid = work->grid;
            same.shared_bytes = work->shared_bytes;
        }
        if ((!has_shape && site->kind != WORK_GRAPH) ||
            !first_sight(&log->seen_ids, &same, sizeof same))
            return false;
        text_format(&line, "%u ", event->type);
        log_work_unnumbered(&line, view, &same);
    } else {
        struct copy_sync_event same = {{EVENT_HEAD(EVENT_SYNC, copy_sync_event), sync->error,
                                        .origin.stack = sync->origin.stack}};
        if (has_room_for_copy || sync->error)
            same.transfer = transfer_in_sync(sync);
        if (!first_sight(&log->seen_ids, &same, sizeof same))
            return false;
        log_sync(&line, view, &same.sync);
    }
    bool distinct = first_sight(&log->seen_lines, line.bytes, line.length);
    log->copies += distinct && (work ? is_a_copy(view, event) : !!transfer_in_sync(sync).bytes_low);
    text_free(&line);
    return distinct;
}

static bool brief_has_room(struct event_log *log, const struct view *view,
                           const struct event *event, struct text *out)
{
    if (log->lines > BRIEF_LINES ||
        (event->type == EVENT_WORK && repeats_its_site(log, work_in(event))) ||
        !is_distinct(log, view, event))
        return false;
    if (log->lines++ < BRIEF_LINES)
        return true;
    text_add(out, LOG_PREFIX "further launches and syncs are not shown; LAUNCHTRACE_LOG=all or "
                             "--log all shows every one\n");
    log->lines = BRIEF_LINES + 1;
    map_clear(&log->seen_ids);
    map_clear(&log->seen_lines);
    return false;
}

static void remember(struct event_log *log, size_t most, const struct event *event)
{
    union logged_event *copy = log->history.count < most
                                   ? ARRAY_EXTEND(&log->history)
                                   : &log->history.items[log->history_next++ % most];
    if (event->type == EVENT_WORK)
        copy->work = *(const struct work_event *)event;
    else if (event->type == EVENT_SYNC)
        copy->sync = *(const struct sync_event *)event;
    else
        copy->refusal = *(const struct refusal_event *)event;
}

void log_feed(struct event_log *log, const struct view *view, const struct diagnosis *diagnosis,
              const struct event *event, struct text *out)
{
    const struct options *options = view->options;
    if ((options->log == LOG_FINDINGS && !options->last) ||
        (event->type != EVENT_SYNC && !work_in(event)) ||
        !process_passes_filter(options, view->catalog) || !event_passes_filters(view, event))
        return;
    if (options->last)
        remember(log, (size_t)options->last, event);
    if (options->log == LOG_FINDINGS ||
        (options->log == LOG_BRIEF && !brief_has_room(log, view, event, out)))
        return;
    text_add(out, LOG_PREFIX);
    if (view->catalog->process.rank >= 0)
        text_format(out, "rank %d: ", view->catalog->process.rank);
    log_event(out, view, event);
    struct occasion occasion = work_in(event)
                                   ? diagnosis_ranges_of(diagnosis, work_in(event)->thread)
                                   : (struct occasion){0};
    text_add(out, occasion.names.length ? ", in " : "");
    describe_ranges(out, &occasion);
    if (event->type == EVENT_SYNC)
        log_printf(out, view, &diagnosis->printf);
    text_add(out, "\n");
}

bool log_may_show_more(const struct event_log *log, const struct options *options)
{
    return options->log == LOG_ALL || (options->log == LOG_BRIEF && log->lines <= BRIEF_LINES);
}

void log_history(const struct event_log *log, const struct view *view, struct text *out)
{
    size_t count = log->history.count;
    if (count)
        text_format(out, "  the last %s:\n", counted(count, "event", "events").text);
    for (size_t i = 0; i < count; i++) {
        text_add(out, "      ");
        log_event(out, view, &log->history.items[(log->history_next + i) % count].head);
        text_add(out, "\n");
    }
}

void log_free(struct event_log *log)
{
    map_clear(&log->seen_ids);
    map_clear(&log->seen_lines);
    ARRAY_FREE(&log->history);
}
