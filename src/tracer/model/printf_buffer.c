#include "tracer/model/printf_buffer.h"

#include "base/map.h"
#include "cuda/driver.h"
#include "cuda/undocumented/printf_ring.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/journal/evidence.h"

#include <stdatomic.h>

enum {
    MOST_SEARCHES_AT_DRAINS = 8
};

struct printer {
    struct queued_work latest;
    struct stream_ref stream;
    const struct context *context;
};

struct held_failure {
    union {
        struct printf_drain_event drain;
        struct long_printf_event line;
    } event;
    const struct context *context; /* null if it is not known */
    uint64_t number, repeats;
};

/* It also guards each context's struct printf_watch. */
static struct lock lock = LOCK(RANK_OWNER);
static struct {
    struct map printers; /* site -> struct printer, until a sync has covered it */
    struct printf_figures total;
    ARRAY(struct held_failure) held;
    int searches, open_drains;
    bool is_exiting, printed_at_exit;
} usage GUARDED_BY(lock);
static _Atomic bool has_printers, holds_failures;
static _Atomic uint64_t failures_seen;

void printf_buffer_read_size(struct context *context)
{
    size_t capacity = 0;
    driver.cuCtxGetLimit(&capacity, CU_LIMIT_PRINTF_FIFO_SIZE);
    if (capacity < tracer_options.printf_buffer) {
        if (driver.cuCtxSetLimit(CU_LIMIT_PRINTF_FIFO_SIZE, tracer_options.printf_buffer) !=
            CUDA_SUCCESS)
            record_text(EVENT_REMARK, "the driver refused the size in printf-buffer");
        driver.cuCtxGetLimit(&capacity, CU_LIMIT_PRINTF_FIFO_SIZE);
    }
    lock_take(&lock);
    if (capacity != context->printf.position.capacity) {
        context->printf = (struct printf_watch){.position.capacity = capacity};
        record(&(struct printf_buffer_event){EVENT_HEAD(EVENT_PRINTF_BUFFER, printf_buffer_event),
                                             context->id, capacity}
                    .head);
    }
    lock_release(&lock);
}

static bool is_taken(uintptr_t counters)
{
    FOR_EACH_CONTEXT (context)
        if (!context->destroyed && context->printf.counters == counters)
            return true;
    return false;
}

/* The counters exist once a kernel that can print has been launched. */
static void seek(struct context *context) NEEDS(lock)
{
    struct printf_watch *watch = &context->printf;
    context->printf.was_sought = true;
    if (!watch->counters && watch->position.capacity)
        watch->counters = printf_ring_find(watch->position.capacity, is_taken);
}

void printf_add_printer(struct stream *stream, const struct queued_work *queued)
{
    lock_take(&lock);
    *MAP_INSERT(&usage.printers, queued->work.site, struct printer) =
        (struct printer){*queued, stream_ref_to(stream), stream->context};
    has_printers = true;
    if (!stream->context->printf.was_sought)
        seek(stream->context);
    lock_release(&lock);
}

void printf_forget_finished_printers(void)
{
    if (!has_printers)
        return;
    lock_take(&lock);
    /* A failure that is held, or that an open drain may yet show, needs its printers. */
    if (!usage.open_drains && !usage.held.count) {
        MAP_FOR_EACH (struct printer, printer, &usage.printers)
            if (stream_has_finished(printer->stream, printer->latest.work.sequence))
                map_remove(&usage.printers, printer);
        has_printers = map_count(&usage.printers);
    }
    lock_release(&lock);
}

/* Context null means all. */
static struct work_list printers_in(const struct context *context) NEEDS(lock)
{
    struct work_list list = {0};
    MAP_FOR_EACH (struct printer, printer, &usage.printers)
        if (!context || printer->context == context)
            ARRAY_APPEND(&list.work, printer->latest);
    return list;
}

/* Output that was written during the last drain may not have been printed by it. */
static bool may_have_output(const struct printf_watch *watch)
{
    return watch->at_drain_start > watch->surely_printed_through;
}

static struct ring_reading read_context(const struct context *context)
{
    return printf_ring_read(context->destroyed ? 0 : context->printf.counters,
                            context->printf.position.capacity);
}

/* For output that beat its launch's exit callback, or came from a kernel not known to print. */
static void seek_for_unexplained_output(void) NEEDS(lock)
{
    struct context *only = NULL;
    size_t candidates = 0;
    FOR_EACH_CONTEXT (context) {
        if (context->destroyed)
            continue;
        if (may_have_output(&context->printf))
            return;
        if (!context->printf.counters) {
            only = context;
            candidates++;
        }
    }
    if (candidates == 1 && usage.searches++ < MOST_SEARCHES_AT_DRAINS) {
        seek(only);
        only->printf.at_drain_start = read_context(only).low;
    }
}

void printf_drain_begins(void)
{
    lock_take(&lock);
    usage.open_drains++;
    FOR_EACH_CONTEXT (context)
        context->printf.at_drain_start = read_context(context).low;
    seek_for_unexplained_output();
    lock_release(&lock);
}

static bool every_buffer_is_readable(void)
{
    size_t readable = 0;
    FOR_EACH_CONTEXT (context) {
        if (!context->destroyed && context->printf.at_drain_start == UNKNOWN)
            return false;
        readable += !context->destroyed;
    }
    return readable > 1;
}

static void record_held(struct held_failure *held) NEEDS(lock)
{
    struct event *event = &held->event.drain.head;
    bool is_overflow = event->type == EVENT_PRINTF_DRAIN;
    struct work_list printers = printers_in(held->context);
    struct cause cause = {{printers.work.count ? printers.work.items[0].work.site : 0,
                           is_overflow ? 0 : held->event.line.values}};
    if (is_overflow)
        printf_figures_add(&usage.total, printf_figures_of_drain(&held->event.drain));
    if (failure_is_new(event->type, cause))
        record_suspects(SUSPECTED_OF_PRINTING, &printers, 0);
    for (uint64_t i = 0; i <= held->repeats; i++)
        record_failure(event, cause, NULL);
    ARRAY_FREE(&printers.work);
}

static void hold(struct held_failure failure) NEEDS(lock)
{
    failure.number = ++failures_seen;
    ARRAY_APPEND(&usage.held, failure);
    holds_failures = true;
}

static void release_below(uint64_t number)
{
    lock_take(&lock);
    size_t left = 0;
    FOR_EACH (held, &usage.held) {
        if (held->number < number)
            record_held(held);
        else
            usage.held.items[left++] = *held;
    }
    usage.held.count = left;
    holds_failures = left;
    lock_release(&lock);
}

/* A launch's stamp is the number of the first failure that it could have caused. */
static void release_complete_failures(void)
{
    if (!holds_failures)
        return;
    uint64_t next = failures_seen + 1, lowest = threads_lowest_launch_stamp();
    release_below(lowest < next ? lowest : next);
}

void printf_launch_begins(struct thread *thread)
{
    atomic_store_explicit(&thread->launch_stamp, failures_seen + 1, memory_order_release);
}

void printf_launch_ends(struct thread *thread)
{
    thread->launch_stamp = 0;
    release_complete_failures();
}

void printf_release_failures(void)
{
    if (holds_failures)
        release_below(UINT64_MAX);
}

static bool count_repeat_of_line(uint32_t values) NEEDS(lock)
{
    FOR_EACH (held, &usage.held)
        if (held->event.line.head.type == EVENT_LONG_PRINTF && held->event.line.values == values) {
            held->number = ++failures_seen;
            held->repeats++;
            return true;
        }
    return false;
}

void printf_note_long_format(uint32_t values)
{
    struct long_printf_event line = {EVENT_HEAD(EVENT_LONG_PRINTF, long_printf_event), values,
                                     journal_time()};
    lock_take(&lock);
    if (!count_repeat_of_line(values))
        hold((struct held_failure){.event.line = line});
    lock_release(&lock);
    release_complete_failures();
}

/* Returns whether the context had output, and its counters could be read. */
static bool record_drain(struct context *context, bool is_ambiguous) NEEDS(lock)
{
    struct printf_watch *watch = &context->printf;
    int64_t after = may_have_output(watch) ? read_context(context).high : UNKNOWN;
    if (after == UNKNOWN || after < watch->at_drain_start)
        return false;
    struct printf_drain_event drain = {EVENT_HEAD(EVENT_PRINTF_DRAIN, printf_drain_event),
                                       context->id,
                                       journal_time(),
                                       watch->at_drain_start,
                                       after,
                                       is_ambiguous};
    printf_measure(&watch->position, &drain);
    if (drain.lost) {
        hold((struct held_failure){.event.drain = drain, .context = context});
    } else {
        printf_figures_add(&usage.total, printf_figures_of_drain(&drain));
        record(&drain.head);
    }
    watch->printed_through = after;
    watch->surely_printed_through = watch->at_drain_start;
    return true;
}

void printf_drain_ends(uint64_t lines, uint64_t text_bytes)
{
    lock_take(&lock);
    size_t with_output = 0, measured = 0;
    FOR_EACH_CONTEXT (context)
        with_output += may_have_output(&context->printf);
    FOR_EACH_CONTEXT (context)
        measured += record_drain(context, with_output > 1);

    /* With several buffers, an earlier drain may have counted this one's output. */
    struct printed_event printed = {EVENT_HEAD(EVENT_PRINTED, printed_event),
                                    measured > 0 || every_buffer_is_readable(), lines, text_bytes};
    printf_figures_add(&usage.total, printf_figures_of_output(&printed));
    usage.printed_at_exit |= usage.is_exiting;
    (usage.is_exiting ? record_kept : record)(&printed.head);
    usage.open_drains--;
    lock_release(&lock);
    release_complete_failures();
}

/* Written, in all contexts, and not yet printed. */
static uint64_t pending_bytes(void)
{
    uint64_t pending = 0;
    FOR_EACH_CONTEXT (context) {
        int64_t written = read_context(context).low;
        if (written > context->printf.printed_through)
            pending += (uint64_t)(written - context->printf.printed_through);
    }
    return pending;
}

void printf_record_exit_wait(enum exit_wait_phase phase)
{
    lock_take(&lock);
    usage.is_exiting = phase == EXIT_WAIT_BEGINS;
    uint64_t pending = usage.is_exiting ? 0 : pending_bytes();
    usage.total.written += pending;
    if (pending || usage.printed_at_exit) {
        struct work_list printers = printers_in(NULL);
        record_suspects(SUSPECTED_OF_PRINTING, &printers, 0);
        ARRAY_FREE(&printers.work);
    }
    usage.printed_at_exit = false;
    record(&(struct exit_wait_event){EVENT_HEAD(EVENT_EXIT_WAIT, exit_wait_event), phase,
                                     journal_time(), pending}
                .head);
    lock_release(&lock);
}

void printf_restate(void)
{
    lock_take(&lock);
    const struct printf_figures *total = &usage.total;
    uint32_t flags = (total->unmeasured ? PRINTF_UNMEASURED : 0) |
                     (total->loss_inexact ? PRINTF_LOSS_INEXACT : 0);
    record(&(struct printf_totals_event){EVENT_HEAD(EVENT_PRINTF_TOTALS, printf_totals_event),
                                         flags, total->written, total->peak, total->lost,
                                         total->lines, total->text_bytes}
                .head);
    lock_release(&lock);
}
