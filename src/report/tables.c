#include "report/tables.h"

#include "report/report.h"

#include <string.h>

enum {
    MOST_ROWS = 30
};

static void add_launch(struct process_tables *tables, const struct view *view,
                       const struct work_event *work)
{
    uint32_t site = work->site <= view->catalog->sites.count ? work->site : 0;
    ARRAY_PAD(&tables->sites, (size_t)site + 1, (struct site_row){0});
    struct site_row *row = &tables->sites.items[site];
    row->launches++;
    if (row->shape_count > SHAPES_KEPT ||
        (row->shape_count && catalog_site(view->catalog, work->site)->kind == WORK_GRAPH))
        return;
    for (size_t i = 0; i < row->shape_count; i++)
        if (dims_are_equal(row->shapes[i].grid, work->grid) &&
            row->shapes[i].shared_bytes == work->shared_bytes)
            return;
    if (row->shape_count < SHAPES_KEPT)
        row->shapes[row->shape_count] = *work;
    row->shape_count++;
}

static void credit_printf(struct process_tables *tables, uint32_t site,
                          const struct printf_figures *figures, size_t printers)
{
    if (site >= tables->sites.count || !tables->sites.items[site].launches)
        return;
    struct site_row *row = &tables->sites.items[site];
    row->printf_bytes += figures->written;
    row->printf_shared |= figures->written && printers > 1;
    row->printf_unknown |= figures->unmeasured;
}

/* Keeps the array sorted, longest first. Returns the place, or SYNCS_KEPT for none. */
static size_t rank_sync(struct sync_event *longest, const struct sync_event *sync)
{
    size_t place = SYNCS_KEPT;
    while (place > 0 && longest[place - 1].duration < sync->duration)
        place--;
    if (place < SYNCS_KEPT) {
        memmove(longest + place + 1, longest + place, (SYNCS_KEPT - place - 1) * sizeof *sync);
        longest[place] = *sync;
    }
    return place;
}

void tables_feed(struct process_tables *tables, const struct view *view,
                 const struct diagnosis *diagnosis, const struct event *event)
{
    const struct printf_usage *usage = &diagnosis->printf;
    const struct work_event *work = work_in(event);
    if (work && work->number && event_passes_filters(view, event))
        add_launch(tables, view, work);
    if (event->type == EVENT_SYNC) {
        FOR_EACH (site, &usage->last_sync_sites)
            credit_printf(tables, *site, &usage->last_sync, usage->last_sync_sites.count);
        if (event_passes_filters(view, event))
            rank_sync(tables->longest, (const struct sync_event *)event);
    }
    if (event->type == EVENT_END)
        MAP_FOR_EACH (struct queued_work, printer, &usage->printers)
            credit_printf(tables, printer->work.site, &usage->since_sync,
                          map_count(&usage->printers));
}

void tables_free(struct process_tables *tables)
{
    ARRAY_FREE(&tables->sites);
}

static void merge_shapes(struct merged_row *merged, const struct site *site,
                         const struct site_row *row)
{
    for (size_t i = 0; site->kind == WORK_LAUNCH && i < row->shape_count; i++) {
        struct text shape = {0};
        if (i < SHAPES_KEPT)
            describe_shape(&shape, site, &row->shapes[i]);
        if (i == SHAPES_KEPT)
            merged->shape_count = SHAPES_KEPT + 1;
        else if (!strstr(text_string(&merged->shapes), shape.bytes) &&
                 merged->shape_count++ < SHAPES_KEPT)
            text_format(&merged->shapes, " %s", shape.bytes);
        text_free(&shape);
    }
}

static void merge_row(struct map *rows, const struct view *view, const struct site_row *row)
{
    const struct site *site = catalog_site(view->catalog, row->shapes[0].site);
    struct text title = {0};
    describe_site(&title, view, site);
    size_t name_length = title.length;
    text_add(&title, " at ");
    describe_call_site(&title, view, site->stack,
                       catalog_kernel_of(view->catalog, &row->shapes[0]));
    struct merged_row *merged = map_insert(rows, title.bytes, title.length, sizeof *merged);
    text_free(&merged->title);
    merged->title = title;
    merged->name_length = name_length;
    merged->sum.launches += row->launches;
    merged->sum.printf_bytes += row->printf_bytes;
    merged->sum.printf_shared |= row->printf_shared;
    merged->sum.printf_unknown |= row->printf_unknown;
    merge_shapes(merged, site, row);
}

static int by_launches(const void *left, const void *right)
{
    const struct merged_row *a = left, *b = right;
    if (a->sum.launches != b->sum.launches)
        return a->sum.launches > b->sum.launches ? -1 : 1;
    return strcmp(a->title.bytes, b->title.bytes);
}

struct launch_table launch_table_of(const struct report *report)
{
    struct map rows = {0};
    FOR_EACH (process, &report->processes)
        FOR_EACH (row, &(*process)->tables.sites)
            if (row->launches)
                merge_row(&rows, &(*process)->view, row);
    struct launch_table table = {0};
    MAP_FOR_EACH (struct merged_row, row, &rows) {
        text_add(&row->shapes, row->shape_count > SHAPES_KEPT ? " and other shapes" : "");
        ARRAY_APPEND(&table.rows, *row);
    }
    map_clear(&rows);
    if (table.rows.count)
        qsort(table.rows.items, table.rows.count, sizeof table.rows.items[0], by_launches);
    return table;
}

void launch_table_free(struct launch_table *table)
{
    FOR_EACH (row, &table->rows) {
        text_free(&row->title);
        text_free(&row->shapes);
    }
    ARRAY_FREE(&table->rows);
}

struct phrase printf_bytes_of(const struct merged_row *row)
{
    struct phrase bytes = {"-"};
    if (row->sum.printf_unknown)
        return (struct phrase){"unknown"};
    if (row->sum.printf_bytes)
        snprintf(bytes.text, sizeof bytes.text, "%s%.32s", row->sum.printf_shared ? "<= " : "",
                 grouped(row->sum.printf_bytes).text);
    return bytes;
}

static void describe_launches(struct text *out, const struct report *report)
{
    struct launch_table table = launch_table_of(report);
    size_t most = report->options->log == LOG_ALL ? SIZE_MAX : MOST_ROWS;
    if (table.rows.count)
        text_add(out, LOG_PREFIX "launches by kernel and call site\n"
                                 "    launches  printf bytes  kernel\n");
    else if (report->options->kernel || report->options->stream >= 0)
        text_add(out, LOG_PREFIX "no launch passes the filters\n");
    FOR_EACH (row, &table.rows)
        if ((size_t)(row - table.rows.items) < most)
            text_format(out, "  %10s  %12s  %s%s\n", grouped(row->sum.launches).text,
                        printf_bytes_of(row).text, row->title.bytes, text_string(&row->shapes));
    if (table.rows.count > most)
        text_format(out, "  and %s more; --kernel picks some, and --log all shows all\n",
                    grouped(table.rows.count - most).text);
    launch_table_free(&table);
}

static void describe_syncs(struct text *out, const struct report *report)
{
    struct sync_event longest[SYNCS_KEPT] = {0};
    const struct view *views[SYNCS_KEPT + 1] = {0};
    FOR_EACH (process, &report->processes) {
        for (size_t i = 0; i < SYNCS_KEPT; i++) {
            size_t place = rank_sync(longest, &(*process)->tables.longest[i]);
            for (size_t moved = SYNCS_KEPT - 1; moved > place; moved--)
                views[moved] = views[moved - 1];
            views[place] = &(*process)->view;
        }
    }
    for (size_t i = 0; i < SYNCS_KEPT && views[i]; i++) {
        if (i == 0)
            text_add(out, LOG_PREFIX "the syncs that waited longest\n"
                                     "      waited      launches  call\n");
        text_format(out, "  %10s  %12s  ", duration(longest[i].duration).text,
                    grouped(longest[i].launches).text);
        text_add_printable(out, catalog_function(views[i]->catalog, longest[i].origin.stack));
        text_add(out, " at ");
        describe_call_site(out, views[i], longest[i].origin.stack, 0);
        if (report->processes.count > 1) {
            text_add(out, " in ");
            describe_process(out, views[i]->catalog);
        }
        text_add(out, "\n");
    }
}

void tables_describe(struct text *out, const struct report *report)
{
    describe_launches(out, report);
    describe_syncs(out, report);
}
