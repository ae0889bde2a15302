/* The events format: JSON Lines, with the fields that the schema lists. */
#include "report/formats/json_values.h"
#include "report/report.h"
#include "trace/schema.h"

static void put_call(json_object *object, const struct view *view, const struct origin *call)
{
    json_put(object, "call", json_text(catalog_function(view->catalog, call->stack)));
    json_put(object, "thread", json_count(call->thread));
    json_put(object, "time_ns", json_count(call->time));
    json_put(object, "stack", json_frames(frames_of(view, call->stack, 0)));
}

static json_object *signed_json(int64_t number)
{
    return number == UNKNOWN ? NULL : json_object_new_int64(number);
}

static json_object *value_json(const struct view *view, enum field_type type, const void *value)
{
    switch (type) {
    case FIELD_U32:
        return json_count(*(const uint32_t *)value);
    case FIELD_U64:
        return json_count(*(const uint64_t *)value);
    case FIELD_I32:
        return signed_json(*(const int32_t *)value);
    case FIELD_I64:
        return signed_json(*(const int64_t *)value);
    case FIELD_STRING:
        return json_text(catalog_string(view->catalog, *(const uint32_t *)value));
    case FIELD_ERROR:
        return json_error(*(const int32_t *)value);
    case FIELD_STACK:
        return json_frames(frames_of(view, *(const uint32_t *)value, 0));
    default:
        return json_text(catalog_kernel_name(view->catalog, *(const uint32_t *)value));
    }
}

static void put_field(json_object *object, const struct process *process, const struct field *field,
                      const void *value)
{
    const struct view *view = &process->view;
    if (field->type == FIELD_WORK) {
        json_put_work(object, view, value, occasion_now(process, value));
        json_put(object, "stack", json_frames(frames_of_work(view, value)));
    } else if (field->type == FIELD_ORIGIN) {
        put_call(object, view, value);
    } else {
        json_put(object, field->name, value_json(view, field->type, value));
    }
}

static void write_event(struct report *report, struct process *process, const struct event *event)
{
    const struct event_schema *schema = event_schema(event->type);
    if (!schema->fields || !event_passes_filters(&process->view, event))
        return;
    json_object *object = json_object_new_object();
    json_put(object, "event", json_text(schema->name));
    json_put(object, "pid", json_count(process->view.catalog->process.pid));
    for (const struct field *field = schema->fields; field->name; field++)
        put_field(object, process, field, (const char *)event + field->offset);
    if (event->type == EVENT_SYNC)
        json_put_transfer(object, transfer_in_sync((const struct sync_event *)event));
    if (event->type == EVENT_WORK)
        json_put(object, "event", json_object_get(json_object_object_get(object, "work")));
    json_write(report->out, object);
    fputc('\n', report->out);
}

const struct format_writer EVENTS_WRITER = {.event = write_event};
