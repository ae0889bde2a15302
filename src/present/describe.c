#include "present/describe.h"

#include "trace/names.h"

#include <inttypes.h>
#include <string.h>

struct frames frames_of_finding(const struct view *view, const struct finding *finding)
{
    return finding->launches.count ? frames_of_work(view, &finding->launches.items[0].work)
                                   : frames_of(view, finding->noticed.stack, 0);
}

struct frames frames_in_kernel(const struct view *view, const struct finding *finding)
{
    struct frames frames = {0};
    FOR_EACH (frame, &finding->device_stack)
        frames_add_place(&frames, view, frame->function, frame->file, frame->line);
    return frames;
}

char *help_for(const struct view *view, const struct finding *finding)
{
    static const char LOCATE[] = "`launchtrace run --locate` finds the line inside the kernel";
    if (!finding->can_be_located || view->options->locate)
        return finding->help ? alloc_string(finding->help) : NULL;
    if (!finding->help)
        return alloc_string(LOCATE);
    return alloc_format("%s%s %s", finding->help, ends_with(finding->help, "?") ? "" : ".", LOCATE);
}

struct occasion occasion_of_work(const struct view *view, const struct work_event *work)
{
    struct occasion occasion = catalog_occasion(view->catalog, work->thread, work->time);
    if (catalog_site(view->catalog, work->site)->flags & SITE_CAPTURED)
        occasion.repeat = 0;
    return occasion;
}

void describe_ranges(struct text *out, const struct occasion *occasion)
{
    FOR_EACH_RANGE (name, occasion) {
        text_add(out, name == occasion->names.bytes ? "" : " > ");
        text_add_printable(out, *name ? name : "(unknown name)");
    }
}

void describe_transfer(struct text *out, struct transfer transfer)
{
    static const char *const WAYS[] = {[COPY_ANY] = "",
                                       [COPY_TO_DEVICE] = " from host to device",
                                       [COPY_TO_HOST] = " from device to host",
                                       [COPY_ON_DEVICE] = " from device to device"};
    if (transfer_bytes(transfer))
        text_format(out, " of %s%s", counted(transfer_bytes(transfer), "byte", "bytes").text,
                    transfer.direction < COUNT_OF(WAYS) ? WAYS[transfer.direction] : "");
}

void describe_name(struct text *out, const char *name)
{
    char *shortened = name_shortened(name);
    text_add_printable(out, shortened);
    free(shortened);
}

void describe_site(struct text *out, const struct view *view, const struct site *site)
{
    if (site->kind == WORK_GRAPH) {
        text_format(out, "graph %u", catalog_graph(view->catalog, site->kernel)->definition.number);
    } else if (site->kind == WORK_LAUNCH) {
        const char *name = catalog_kernel_name(view->catalog, site->kernel);
        describe_name(out, *name ? name : "(unknown kernel)");
    } else {
        const char *function = catalog_function(view->catalog, site->stack);
        bool is_plain = site->kind == WORK_COPY || site->kind == WORK_MEMSET;
        if (!is_plain || !*function)
            text_format(out, "%s%s", work_noun(site->kind), *function ? " by " : "");
        text_add_printable(out, function);
    }
}

void describe_shape(struct text *out, const struct site *site, const struct work_event *work)
{
    text_format(out, "<<<(%u,%u,%u), (%u,%u,%u)", work->grid.x, work->grid.y, work->grid.z,
                site->block.x, site->block.y, site->block.z);
    if (work->shared_bytes)
        text_format(out, ", %u", work->shared_bytes);
    text_add(out, ">>>");
    if (site->cluster.x)
        text_format(out, " cluster (%u,%u,%u)", site->cluster.x, site->cluster.y, site->cluster.z);
    if (site->flags & SITE_COOPERATIVE)
        text_add(out, " cooperative");
    if (site->flags & SITE_OVERLAPS)
        text_add(out, " overlapping");
}

void describe_work(struct text *out, const struct view *view, const struct work_event *work)
{
    const struct site *site = catalog_site(view->catalog, work->site);
    describe_site(out, view, site);
    if (site->kind == WORK_GRAPH)
        text_format(out, ", replay %u,", work->replay);
    if (site->kind == WORK_COPY || site->kind == WORK_MEMSET)
        describe_transfer(out, work->transfer);
    if (site->kind == WORK_LAUNCH) {
        text_add(out, " ");
        describe_shape(out, site, work);
    }
}

void describe_stream(struct text *out, const struct view *view, uint32_t stream)
{
    uint32_t device = catalog_context_of(view->catalog, stream)->device;
    uint32_t kind = catalog_stream(view->catalog, stream)->kind;
    if (kind == STREAM_DEFAULT)
        text_add(out, "the default stream");
    else if (stream && kind != STREAM_UNKNOWN)
        text_format(out, "stream %u", stream);
    else
        text_add(out, "an unknown stream");
    if (device)
        text_format(out, " of device %u", device);
}

static const char *relative_to(const char *folder, const char *path)
{
    size_t length = strlen(folder);
    return length > 1 && starts_with(path, folder) && path[length] == '/' ? path + length + 1
                                                                          : path;
}

void describe_place(struct text *out, const struct view *view, const struct frame *frame)
{
    if (*frame->file) {
        const char *folder = catalog_string(view->catalog, view->catalog->process.directory);
        text_add_printable(out, relative_to(folder, frame->file));
        if (frame->line)
            text_format(out, ":%u", frame->line);
    } else {
        text_add_printable(out, file_name_of(frame->module));
        text_format(out, "%s0x%" PRIx64, *frame->module ? "+" : "", frame->offset);
    }
}

void describe_call_site(struct text *out, const struct view *view, uint32_t stack, uint32_t kernel)
{
    struct frame frame = call_site_of(view, stack, kernel);
    if (!frame.function) {
        text_add(out, "an unknown place");
        return;
    }
    frame.file = file_name_of(frame.file);
    describe_name(out, frame.function);
    text_add(out, *frame.function ? " (" : "");
    describe_place(out, view, &frame);
    text_add(out, *frame.function ? ")" : "");
}

void describe_process(struct text *out, const struct catalog *catalog)
{
    const struct process_event *process = &catalog->process;
    if (process->rank >= 0)
        text_format(out, "rank %d (", process->rank);
    text_format(out, "process %u on ", process->pid);
    text_add_printable(out, catalog_string(catalog, process->host));
    text_add(out, process->rank >= 0 ? ")" : "");
}

void describe_printf(struct text *out, const struct printf_figures *figures, uint64_t capacity)
{
    struct phrase size = capacity ? grouped(capacity) : (struct phrase){"unknown"};
    if (figures->unmeasured)
        text_format(out, "printf use unknown, of %s bytes", size.text);
    else if (figures->written == figures->peak)
        text_format(out, "printf used %s of %s bytes", grouped(figures->written).text, size.text);
    else
        text_format(out, "printf wrote %s bytes, at peak %s of %s", grouped(figures->written).text,
                    grouped(figures->peak).text, size.text);
    if (figures->lost)
        text_format(out, ", lost %s%s", figures->loss_inexact ? "at least " : "",
                    grouped(figures->lost).text);
    else if (figures->loss_inexact)
        text_add(out, ", loss unknown");
    text_format(out, ", printed %s", counted(figures->lines, "line", "lines").text);
}

void describe_label(struct text *out, const struct view *view, const struct finding *finding)
{
    if (finding->label) {
        text_add(out, ", under the label ");
        text_add_printable(out, catalog_string(view->catalog, finding->label));
    }
}

void describe_remark(struct text *out, const char *remark)
{
    text_add(out, LOG_PREFIX "note: ");
    text_add_printable(out, remark);
    text_add(out, "\n");
}

void describe_repeats(struct text *out, uint64_t count, uint64_t labels)
{
    text_format(out, "  happened %s times", grouped(count).text);
    if (labels > 1)
        text_format(out, ", under %s labels; the first is shown", grouped(labels).text);
    text_add(out, "\n");
}
