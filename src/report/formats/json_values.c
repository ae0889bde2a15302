#include "report/formats/json_values.h"

#include "trace/errors.h"

json_object *json_text(const char *string)
{
    if (!string || !*string)
        return NULL;
    struct text valid = {0};
    text_add_utf8(&valid, string);
    json_object *value = json_object_new_string(valid.bytes);
    text_free(&valid);
    return value;
}

json_object *json_count(uint64_t number)
{
    return json_object_new_uint64(number);
}

json_object *json_count_if(bool known, uint64_t number)
{
    return known ? json_count(number) : NULL;
}

json_object *json_dim(struct dim dim)
{
    json_object *array = json_object_new_array();
    json_append(array, json_count(dim.x));
    json_append(array, json_count(dim.y));
    json_append(array, json_count(dim.z));
    return array;
}

json_object *json_error(int error)
{
    return error ? json_text(error_name(error).text) : NULL;
}

json_object *json_put(json_object *object, const char *key, json_object *value)
{
    if (!object || json_object_object_add(object, key, value) != 0)
        alloc_failed();
    return value;
}

json_object *json_append(json_object *array, json_object *value)
{
    if (!array || json_object_array_add(array, value) != 0)
        alloc_failed();
    return value;
}

json_object *json_frames(struct frames frames)
{
    json_object *array = json_object_new_array();
    FOR_EACH (frame, &frames.list) {
        json_object *object = json_append(array, json_object_new_object());
        json_put(object, "function", json_text(frame->function));
        json_put(object, "file", json_text(frame->file));
        json_put(object, "line", json_count_if(frame->line, frame->line));
        json_put(object, "module", json_text(frame->module));
        json_put(object, "offset",
                 json_count_if(!frame->python && !frame->on_device, frame->offset));
        json_put(object, "own", json_object_new_boolean(frame->own));
    }
    ARRAY_FREE(&frames.list);
    return array;
}

static const char *work_kind_name(uint32_t kind)
{
    static const char *const NAMES[] = {
        [WORK_LAUNCH] = "launch",       [WORK_GRAPH] = "graph-launch",
        [WORK_COPY] = "copy",           [WORK_MEMSET] = "memset",
        [WORK_OPERATION] = "operation", [WORK_HOST_FUNCTION] = "host-function",
        [WORK_WAIT] = "wait",           [WORK_UNKNOWN] = "unknown"};
    return kind < COUNT_OF(NAMES) ? NAMES[kind] : NULL;
}

json_object *json_ranges(const struct occasion *occasion)
{
    json_object *array = occasion->knows_ranges ? json_object_new_array() : NULL;
    FOR_EACH_RANGE (name, occasion)
        json_append(array, json_text(name));
    return array;
}

void json_put_transfer(json_object *object, struct transfer transfer)
{
    static const char *const NAMES[] = {[COPY_TO_DEVICE] = "host-to-device",
                                        [COPY_TO_HOST] = "device-to-host",
                                        [COPY_ON_DEVICE] = "device-to-device"};
    json_put(object, "bytes", json_count_if(transfer_bytes(transfer), transfer_bytes(transfer)));
    json_put(object, "direction",
             json_text(transfer.direction < COUNT_OF(NAMES) ? NAMES[transfer.direction] : NULL));
}

void json_put_work(json_object *object, const struct view *view, const struct work_event *work,
                   struct occasion occasion)
{
    const struct catalog *catalog = view->catalog;
    const struct site *site = catalog_site(catalog, work->site);
    const struct context_event *context = catalog_context_of(catalog, work->stream);
    bool launch = site->kind == WORK_LAUNCH;
    json_put(object, "work", json_text(work_kind_name(site->kind)));
    json_put(object, "number", json_count_if(work->number, work->number));
    json_put(object, "kernel",
             json_text(catalog_kernel_name(catalog, catalog_kernel_of(catalog, work))));
    json_put(object, "grid", launch ? json_dim(work->grid) : NULL);
    json_put(object, "block", launch ? json_dim(site->block) : NULL);
    json_put(object, "cluster", site->cluster.x ? json_dim(site->cluster) : NULL);
    json_put(object, "shared_bytes", json_count_if(launch, work->shared_bytes));
    json_put(object, "stream", json_count_if(stream_is_known(catalog, work), work->stream));
    json_put(object, "device", json_count_if(context->id, context->device));
    json_put(object, "thread", json_count(work->thread));
    json_put(object, "time_ns", json_count(work->time));
    json_put(object, "sequence", json_count_if(work->sequence, work->sequence));
    json_put(object, "call", json_text(catalog_function(catalog, site->stack)));
    json_put(object, "captured", json_object_new_boolean((site->flags & SITE_CAPTURED) != 0));
    json_put(object, "ranges", json_ranges(&occasion));
    json_put(object, "repeat", json_count_if(occasion.repeat, occasion.repeat));
    if (site->kind == WORK_COPY || site->kind == WORK_MEMSET)
        json_put_transfer(object, work->transfer);
    if (site->kind == WORK_GRAPH) {
        json_put(object, "graph",
                 json_count(catalog_graph(catalog, site->kernel)->definition.number));
        json_put(object, "replay", json_count(work->replay));
    }
}

void json_write_indented(FILE *out, json_object *value, const char *indent)
{
    int layout =
        indent ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : JSON_C_TO_STRING_PLAIN;
    const unsigned char *text = (const unsigned char *)json_object_to_json_string_ext(
        value, layout | JSON_C_TO_STRING_NOSLASHESCAPE);
    if (!text)
        alloc_failed();
    /* json-c escapes the first 32 characters, but terminals also obey DEL and the C1 controls. */
    for (; *text; text++) {
        if (text[0] == 0xc2 && text[1] >= 0x80 && text[1] <= 0x9f)
            fprintf(out, "\\u%04x", *++text);
        else if (text[0] == 0x7f)
            fputs("\\u007f", out);
        else if (text[0] == '\n' && indent)
            fprintf(out, "\n%s", indent);
        else
            putc_unlocked(*text, out);
    }
    json_object_put(value);
}

void json_write(FILE *out, json_object *value)
{
    json_write_indented(out, value, NULL);
}
