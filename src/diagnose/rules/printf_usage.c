/* Use of the device printf buffer, with printf-overflow and printf-unflushed. */
#include "diagnose/rules/rules.h"

enum {
    RECORD_SIZE = 256,
    MEBIBYTE = 1 << 20
};

static uint64_t excess(uint64_t amount, uint64_t limit)
{
    return amount > limit ? amount - limit : 0;
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

void printf_figures_add(struct printf_figures *sum, struct printf_figures more)
{
    sum->written += more.written;
    sum->peak = larger(sum->peak, more.peak);
    sum->lost += more.lost;
    sum->lines += more.lines;
    sum->text_bytes += more.text_bytes;
    sum->unmeasured |= more.unmeasured;
    sum->loss_inexact |= more.loss_inexact;
}

static void account(struct printf_usage *usage, struct printf_figures more)
{
    printf_figures_add(&usage->total, more);
    printf_figures_add(&usage->since_sync, more);
    printf_figures_add(&usage->at_exit, more);
}

void printf_note_buffer(struct diagnosis *diagnosis, const void *event)
{
    const struct printf_buffer_event *sized = event;
    struct printf_usage *usage = &diagnosis->printf;
    MAP_INSERT(&usage->buffers, sized->context, struct printf_buffer)->capacity = sized->capacity;
    usage->capacity = 0;
    MAP_FOR_EACH (struct printf_buffer, buffer, &usage->buffers)
        usage->capacity = larger(usage->capacity, buffer->capacity);
}

void printf_note_launch(struct diagnosis *diagnosis, const void *event)
{
    const struct work_event *work = event;
    const struct catalog *catalog = &diagnosis->catalog;
    const struct site *site = catalog_site(catalog, work->site);
    if (catalog_site_prints(catalog, site) && !(site->flags & SITE_CAPTURED))
        *MAP_INSERT(&diagnosis->printf.printers, work->site, struct queued_work) =
            (struct queued_work){*work, diagnosis->label};
}

void printf_note_output(struct diagnosis *diagnosis, const void *event)
{
    const struct printed_event *printed = event;
    account(&diagnosis->printf, (struct printf_figures){.lines = printed->lines,
                                                        .text_bytes = printed->text_bytes,
                                                        .unmeasured = !printed->measured});
}

void printf_note_sync(struct diagnosis *diagnosis, const void *event)
{
    (void)event;
    struct printf_usage *usage = &diagnosis->printf;
    usage->last_sync = usage->since_sync;
    usage->since_sync = (struct printf_figures){0};
    usage->last_sync_sites.count = 0;
    MAP_FOR_EACH (struct queued_work, printer, &usage->printers) {
        ARRAY_APPEND(&usage->last_sync_sites, printer->work.site);
        if (queues_finished(&diagnosis->queues, &printer->work))
            map_remove(&usage->printers, printer);
    }
}

static struct work_list printers_in(const struct diagnosis *diagnosis, uint32_t context)
{
    struct work_list list = {0};
    MAP_FOR_EACH (struct queued_work, printer, &diagnosis->printf.printers)
        if (!context ||
            catalog_stream(&diagnosis->catalog, printer->work.stream)->context == context)
            ARRAY_APPEND(&list.work, *printer);
    return list;
}

static void raise_overflow(struct diagnosis *diagnosis, uint32_t context, uint64_t capacity,
                           struct printf_figures drain, uint64_t needed)
{
    struct work_list printers = printers_in(diagnosis, context);
    struct finding *finding =
        raise_finding(diagnosis, FINDING_PRINTF_OVERFLOW, 0, "%u",
                      printers.work.count ? printers.work.items[0].work.site : 0);
    if (!finding->message) {
        const char *at_least = drain.loss_inexact ? "at least " : "";
        finding->message = alloc_format(
            "device printf lost %s%s (%s bytes): kernels wrote %s%s bytes into a buffer of %s",
            at_least, counted(drain.lost / RECORD_SIZE, "record", "records").text,
            grouped(drain.lost).text, at_least, grouped(capacity + drain.lost).text,
            grouped(capacity).text);
        unsigned long long size = needed / MEBIBYTE + (needed % MEBIBYTE != 0);
        finding->help = alloc_format(
            "%s%s bytes would have held it: set LAUNCHTRACE_PRINTF_BUFFER=%lluM, or call "
            "cudaDeviceSetLimit(cudaLimitPrintfFifoSize, %llu << 20) before the first launch",
            at_least, grouped(needed).text, size, size);
        add_suspects(finding, &printers);
    }
    ARRAY_FREE(&printers.work);
}

/* The driver reads the counter just before we do, and kernels may write on while it prints. So
 * its position lies between our two readings, and only a loss that holds for both is certain. */
void rule_printf_overflow(struct diagnosis *diagnosis, const void *event)
{
    const struct printf_drain_event *drain = event;
    struct printf_buffer *buffer = MAP_FIND(&diagnosis->printf.buffers, drain->context);
    if (!buffer || drain->written_before < 0 || drain->written_after < drain->written_before)
        return;
    diagnosis->time = drain->time;
    uint64_t before = (uint64_t)drain->written_before, after = (uint64_t)drain->written_after;
    uint64_t fill = excess(before, buffer->surely_read);
    uint64_t most_fill = excess(after, buffer->surely_read);
    struct printf_figures figures = {
        .written = excess(after, buffer->at_most_read),
        .peak = fill < buffer->capacity ? fill : buffer->capacity,
        .lost = excess(excess(before, buffer->at_most_read), buffer->capacity),
    };
    figures.loss_inexact = excess(most_fill, buffer->capacity) > figures.lost;
    buffer->at_most_read = after;
    if (!drain->ambiguous)
        buffer->surely_read = before;

    account(&diagnosis->printf, figures);
    if (figures.lost)
        raise_overflow(diagnosis, drain->context, buffer->capacity, figures, most_fill);
}

static void raise_unflushed(struct diagnosis *diagnosis, uint64_t lost_bytes)
{
    struct finding *finding = raise_finding(diagnosis, FINDING_PRINTF_UNFLUSHED, 0, "at exit");
    if (finding->message)
        return;
    const struct printf_figures *late = &diagnosis->printf.at_exit;
    struct phrase amount = lost_bytes    ? counted(lost_bytes / RECORD_SIZE, "record", "records")
                           : late->lines ? counted(late->lines, "line", "lines")
                                         : counted(late->text_bytes, "byte", "bytes");
    finding->message = alloc_format(
        "the program was exiting with %s of device printf output still pending", amount.text);
    struct work_list printers = printers_in(diagnosis, 0);
    add_suspects(finding, &printers);
    if (!lost_bytes)
        finding_note(finding, 0, "the output appeared only because launchtrace waited for it");
    finding->help = alloc_string("call cudaDeviceSynchronize() after the last launch");
}

void rule_printf_unflushed(struct diagnosis *diagnosis, const void *event)
{
    const struct exit_wait_event *wait = event;
    struct printf_usage *usage = &diagnosis->printf;
    diagnosis->time = wait->time;
    diagnosis->exit_wait_gave_up = wait->phase == EXIT_WAIT_GAVE_UP;
    if (wait->phase == EXIT_WAIT_BEGINS) {
        usage->at_exit = (struct printf_figures){0};
        return;
    }
    usage->total.written += wait->pending_printf_bytes;
    if (wait->pending_printf_bytes || usage->at_exit.text_bytes)
        raise_unflushed(diagnosis, wait->pending_printf_bytes);
}
