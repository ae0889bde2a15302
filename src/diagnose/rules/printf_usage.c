/* Use of the device printf buffer, with printf-overflow, printf-arguments and printf-unflushed. */
#include "diagnose/rules/rules.h"

enum {
    MEBIBYTE = 1 << 20
};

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
    *MAP_INSERT(&usage->capacities, sized->context, uint64_t) = sized->capacity;
    usage->capacity = 0;
    MAP_FOR_EACH (uint64_t, capacity, &usage->capacities)
        usage->capacity = *capacity > usage->capacity ? *capacity : usage->capacity;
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
    account(&diagnosis->printf, printf_figures_of_output(event));
}

void printf_note_drain(struct diagnosis *diagnosis, const void *event)
{
    diagnosis->time = ((const struct printf_drain_event *)event)->time;
    account(&diagnosis->printf, printf_figures_of_drain(event));
}

void printf_note_totals(struct diagnosis *diagnosis, const void *event)
{
    const struct printf_totals_event *totals = event;
    diagnosis->printf.total =
        (struct printf_figures){.written = totals->written,
                                .peak = totals->peak,
                                .lost = totals->lost,
                                .lines = totals->lines,
                                .text_bytes = totals->text_bytes,
                                .unmeasured = totals->flags & PRINTF_UNMEASURED,
                                .loss_inexact = totals->flags & PRINTF_LOSS_INEXACT};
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

static struct work_list printers_in(struct diagnosis *diagnosis, uint32_t context)
{
    struct work_list list = {0};
    if (take_listed_suspects(diagnosis, SUSPECTED_OF_PRINTING, &list))
        return list;
    MAP_FOR_EACH (struct queued_work, printer, &diagnosis->printf.printers)
        if (!context ||
            catalog_stream(&diagnosis->catalog, printer->work.stream)->context == context)
            ARRAY_APPEND(&list.work, *printer);
    return list;
}

void rule_printf_overflow(struct diagnosis *diagnosis, const void *event)
{
    const struct printf_drain_event *drain = event;
    if (!drain->lost)
        return;
    uint64_t capacity = drain->capacity, needed = drain->needed;
    struct work_list printers = printers_in(diagnosis, drain->context);
    struct finding *finding =
        raise_finding(diagnosis, FINDING_PRINTF_OVERFLOW, 0, "%u",
                      printers.work.count ? printers.work.items[0].work.site : 0);
    if (!finding->message) {
        const char *at_least = drain->loss_is_inexact ? "at least " : "";
        finding->message = alloc_format(
            "device printf lost %s%s (%s bytes): kernels wrote %s%s bytes into a buffer of %s",
            at_least, counted(drain->lost / PRINTF_RECORD_SIZE, "record", "records").text,
            grouped(drain->lost).text, at_least, grouped(capacity + drain->lost).text,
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

void rule_printf_arguments(struct diagnosis *diagnosis, const void *event)
{
    const struct long_printf_event *call = event;
    diagnosis->time = call->time;
    struct work_list printers = printers_in(diagnosis, 0);
    struct finding *finding =
        raise_finding(diagnosis, FINDING_PRINTF_ARGUMENTS, 0, "%u %u", call->values,
                      printers.work.count ? printers.work.items[0].work.site : 0);
    if (!finding->message) {
        finding->message = alloc_format(
            "a device printf has %u values, and CUDA carries %d, so the rest printed as garbage",
            call->values, MOST_PRINTF_VALUES);
        finding->help = alloc_string("split it into several calls");
        add_suspects(finding, &printers);
    }
    ARRAY_FREE(&printers.work);
}

static void raise_unflushed(struct diagnosis *diagnosis, uint64_t lost_bytes)
{
    struct finding *finding = raise_finding(diagnosis, FINDING_PRINTF_UNFLUSHED, 0, "at exit");
    if (finding->message)
        return;
    const struct printf_figures *late = &diagnosis->printf.at_exit;
    struct phrase amount = lost_bytes
                               ? counted(lost_bytes / PRINTF_RECORD_SIZE, "record", "records")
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
