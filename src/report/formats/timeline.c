/* Chrome trace JSON, for Perfetto. It shows the host's calls: the GPU's times are not recorded. */
#include "report/formats/json_values.h"
#include "report/report.h"

#include <inttypes.h>

static json_object *microseconds_json(uint64_t nanoseconds)
{
    char exact[32];
    snprintf(exact, sizeof exact, "%" PRIu64 ".%03" PRIu64, nanoseconds / 1000, nanoseconds % 1000);
    return json_object_new_double_s((double)nanoseconds / 1e3, exact);
}

/* Process ids repeat across hosts, so the timeline numbers the processes itself. */
static json_object *timeline_event(const struct process *process, const char *phase,
                                   const char *category, const char *name, struct origin when)
{
    const struct process_event *identity = &process->view.catalog->process;
    json_object *event = json_object_new_object();
    json_put(event, "name", json_text(*name ? name : category));
    json_put(event, "cat", json_text(category));
    json_put(event, "ph", json_text(phase));
    json_put(event, "ts", microseconds_json(identity->start + when.time));
    json_put(event, "pid", json_count(identity->pid ? process->index + 1 : 0));
    json_put(event, "tid", json_count(when.thread ? when.thread : identity->pid));
    return event;
}

static json_object *arguments_of(json_object *event)
{
    return json_put(event, "args", json_object_new_object());
}

static void write_item(struct report *report, json_object *event)
{
    fputs(",\n", report->out);
    json_write(report->out, event);
}

static void put_call_site(json_object *arguments, const struct view *view, uint32_t stack,
                          uint32_t kernel)
{
    struct text place = {0};
    describe_call_site(&place, view, stack, kernel);
    json_put(arguments, "at", json_text(place.bytes));
    text_free(&place);
}

static json_object *work_item(const struct process *process, const struct work_event *work)
{
    const struct view *view = &process->view;
    const struct site *site = catalog_site(view->catalog, work->site);
    struct text name = {0};
    describe_site(&name, view, site);
    json_object *item = timeline_event(process, "i", work->number ? "launch" : "work", name.bytes,
                                       (struct origin){work->time, work->thread, 0});
    text_free(&name);
    json_object *arguments = arguments_of(item);
    json_put_work(arguments, view, work, occasion_now(process, work));
    put_call_site(arguments, view, site->stack, catalog_kernel_of(view->catalog, work));
    return item;
}

static json_object *sync_item(const struct process *process, const struct sync_event *sync)
{
    json_object *item =
        timeline_event(process, "X", "sync",
                       catalog_function(process->view.catalog, sync->origin.stack), sync->origin);
    json_put(item, "dur", microseconds_json(sync->duration));
    json_object *arguments = arguments_of(item);
    json_put(arguments, "launches", json_count(sync->launches));
    json_put(arguments, "error", json_error(sync->error));
    put_call_site(arguments, &process->view, sync->origin.stack, 0);
    return item;
}

static json_object *name_item(const struct process *process)
{
    struct text name = {0};
    describe_process(&name, process->view.catalog);
    json_object *item = timeline_event(process, "M", "process", "process_name", (struct origin){0});
    json_put(arguments_of(item), "name", json_text(name.bytes));
    text_free(&name);
    return item;
}

static void write_event(struct report *report, struct process *process, const struct event *event)
{
    const struct text_event *label = (const void *)event;
    if (!event_passes_filters(&process->view, event))
        return;
    if (work_in(event))
        write_item(report, work_item(process, work_in(event)));
    else if (event->type == EVENT_SYNC)
        write_item(report, sync_item(process, (const struct sync_event *)event));
    else if (event->type == EVENT_PROCESS)
        write_item(report, name_item(process));
    else if (event->type == EVENT_LABEL && label->text)
        write_item(report, timeline_event(process, "i", "label",
                                          catalog_string(process->view.catalog, label->text),
                                          (struct origin){.time = label->time}));
}

static void begin_timeline(struct report *report)
{
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
          "{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":0,\"args\":{\"name\":\"launchtrace\"}}",
          report->out);
}

static void end_timeline(struct report *report)
{
    FOR_EACH (entry, &report->entries) {
        if (entry->suppression)
            continue;
        const struct finding *finding = entry->finding;
        /* A finding about the whole run has no time of its own. */
        struct origin when = {.time = finding->time};
        if (entry->process == &report->whole_run && report->processes.count)
            when.time = report->processes.items[0]->view.catalog->process.start;
        json_object *item =
            timeline_event(entry->process, "i", "finding", KINDS[finding->kind].name, when);
        json_put(item, "s", json_text("g"));
        json_object *arguments = arguments_of(item);
        json_put(arguments, "severity", json_text(severity_name(finding->severity)));
        json_put(arguments, "message", json_text(finding->message));
        json_put(arguments, "count", json_count(entry->count));
        write_item(report, item);
    }
    fputs("\n]}\n", report->out);
}

const struct format_writer TIMELINE_WRITER = {begin_timeline, write_event, end_timeline};
