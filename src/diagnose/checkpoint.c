#include "diagnose/checkpoint.h"

#include "diagnose/rules/rules.h"

#include <string.h>

enum {
    LONGEST_TEXT = 64 << 10
};

struct sink {
    void (*emit)(const struct event *, void *);
    void *data;
};

bool event_outlives_checkpoint(const struct event *event)
{
    return event->type <= EVENT_SITE || event->type == EVENT_GRAPH ||
           event->type == EVENT_GRAPH_NODE || event->type == EVENT_PRINTF_BUFFER ||
           event->type == EVENT_LABEL || event->type == EVENT_REMARK ||
           event->type == EVENT_BLIND_SPOT || event->type == EVENT_FAULT_SIGN;
}

static void write_text(struct sink sink, uint32_t part, uint32_t stack, const char *text)
{
    if (!text)
        return;
    size_t length = strnlen(text, LONGEST_TEXT);
    size_t words = (sizeof(struct finding_text_event) + length) / EVENT_WORD + 1;
    struct finding_text_event *event = alloc_zeroed(words * EVENT_WORD);
    *event = (struct finding_text_event){{EVENT_FINDING_TEXT, (uint16_t)words}, part, stack};
    memcpy(event->text, text, length);
    sink.emit(&event->head, sink.data);
    free(event);
}

static void write_finding(struct sink sink, const struct finding *finding)
{
    uint32_t flags = (finding->severity == SEVERITY_ERROR ? FINDING_IS_ERROR : 0) |
                     (finding->launch_is_repeatable ? FINDING_REPEATABLE : 0) |
                     (finding->error_is_readable ? FINDING_READABLE : 0);
    sink.emit(&(struct finding_event){EVENT_HEAD(EVENT_FINDING, finding_event), finding->kind,
                                      finding->time, finding->count, finding->error, flags,
                                      finding->label}
                   .head,
              sink.data);
    write_text(sink, PART_CAUSE, 0, finding->cause);
    write_text(sink, PART_MESSAGE, 0, finding->message);
    write_text(sink, PART_HELP, 0, finding->help);
    write_text(sink, PART_NOTICED, finding->noticed.stack, finding->noticed.message);
    FOR_EACH (note, &finding->notes)
        write_text(sink, PART_NOTE, note->stack, note->message);
    FOR_EACH (suspect, &finding->launches) {
        sink.emit(
            &(struct finding_launch_event){EVENT_HEAD(EVENT_FINDING_LAUNCH, finding_launch_event),
                                           suspect->label, suspect->work}
                 .head,
            sink.data);
        FOR_EACH (argument, &suspect->arguments) {
            write_text(sink, PART_ARGUMENT_TYPE, 0, argument->type);
            write_text(sink, PART_ARGUMENT_VALUE, 0, argument->value);
        }
    }
}

static void write_queues(struct sink sink, const struct diagnosis *diagnosis)
{
    struct work_list unfinished =
        queues_list(&diagnosis->queues, &diagnosis->catalog, 0, WORK_UNFINISHED);
    FOR_EACH (queued, &unfinished.work) {
        struct work_event work = queued->work;
        work.head.words = sizeof work / EVENT_WORD;
        sink.emit(&work.head, sink.data);
    }
    ARRAY_FREE(&unfinished.work);
    for (uint32_t i = 0; i < diagnosis->queues.streams.count; i++) {
        const struct queue *queue = &diagnosis->queues.streams.items[i];
        sink.emit(&(struct progress_event){EVENT_HEAD(EVENT_PROGRESS, progress_event), i + 1,
                                           queue->marker, queue->finished}
                       .head,
                  sink.data);
    }
}

void checkpoint_write(const struct diagnosis *diagnosis, uint64_t dropped,
                      void (*emit)(const struct event *, void *), void *data)
{
    struct sink sink = {emit, data};
    write_queues(sink, diagnosis);
    FOR_EACH (context, &diagnosis->catalog.contexts) {
        const struct printf_buffer *buffer = MAP_FIND(&diagnosis->printf.buffers, context->id);
        if (buffer)
            emit(&(struct printf_position_event){EVENT_HEAD(EVENT_PRINTF_POSITION,
                                                            printf_position_event),
                                                 context->id, buffer->surely_read,
                                                 buffer->at_most_read}
                      .head,
                 data);
    }
    FOR_EACH (finding, &diagnosis->findings)
        write_finding(sink, *finding);
    const struct printf_figures *total = &diagnosis->printf.total;
    uint32_t flags = (total->unmeasured ? DROPPED_PRINTF_UNMEASURED : 0) |
                     (total->loss_inexact ? DROPPED_PRINTF_LOSS_INEXACT : 0) |
                     (diagnosis->faulted ? DROPPED_FAULT : 0) |
                     (diagnosis->hung_through ? DROPPED_STALL : 0);
    emit(&(struct dropped_event){EVENT_HEAD(EVENT_DROPPED, dropped_event), flags, diagnosis->time,
                                 diagnosis->dropped_events + dropped, diagnosis->launches,
                                 diagnosis->syncs, total->written, total->peak, total->lost,
                                 total->lines, total->text_bytes}
              .head,
         data);
}

void restore_totals(struct diagnosis *diagnosis, const void *event)
{
    const struct dropped_event *totals = event;
    diagnosis->time = totals->time;
    diagnosis->dropped_events = totals->events;
    diagnosis->launches = totals->launches;
    diagnosis->syncs = totals->syncs;
    diagnosis->faulted = totals->flags & DROPPED_FAULT;
    if (diagnosis->faulted)
        diagnosis->evidence.sign.error = 0;
    diagnosis->hung_through = totals->flags & DROPPED_STALL ? diagnosis->queues.last_sequence : 0;
    diagnosis->numbers_may_vary = true;
    diagnosis->printf.total = (struct printf_figures){totals->printf_written,
                                                      totals->printf_peak,
                                                      totals->printf_lost,
                                                      totals->printed_lines,
                                                      totals->printed_bytes,
                                                      totals->flags & DROPPED_PRINTF_UNMEASURED,
                                                      totals->flags & DROPPED_PRINTF_LOSS_INEXACT};
}

void restore_printf_position(struct diagnosis *diagnosis, const void *event)
{
    const struct printf_position_event *position = event;
    struct printf_buffer *buffer =
        MAP_INSERT(&diagnosis->printf.buffers, position->context, struct printf_buffer);
    buffer->surely_read = position->surely_read;
    buffer->at_most_read = position->at_most_read;
}

void restore_finding(struct diagnosis *diagnosis, const void *event)
{
    const struct finding_event *stored = event;
    struct finding *finding = alloc_zeroed(sizeof *finding);
    *finding = (struct finding){
        .kind = stored->kind < FINDING_KIND_COUNT ? stored->kind : FINDING_NOT_TRACED,
        .severity = stored->flags & FINDING_IS_ERROR ? SEVERITY_ERROR : SEVERITY_WARNING,
        .error = stored->error,
        .count = stored->count,
        .time = stored->time,
        .label = stored->label,
        .message = alloc_string(""),
        .launch_is_repeatable = stored->flags & FINDING_REPEATABLE,
        .error_is_readable = stored->flags & FINDING_READABLE,
    };
    ARRAY_APPEND(&diagnosis->findings, finding);
}

void restore_finding_launch(struct diagnosis *diagnosis, const void *event)
{
    const struct finding_launch_event *stored = event;
    if (diagnosis->findings.count)
        finding_add_launch(*ARRAY_LAST(&diagnosis->findings), &stored->work, stored->label);
}

/* Null for a part that has no place, which only a damaged trace holds. */
static char **place_of(struct finding *finding, const struct finding_text_event *stored)
{
    struct suspect *suspect = finding->launches.count ? ARRAY_LAST(&finding->launches) : NULL;
    switch (stored->part) {
    case PART_CAUSE:
        return &finding->cause;
    case PART_MESSAGE:
        return &finding->message;
    case PART_HELP:
        return &finding->help;
    case PART_NOTICED:
        finding->noticed.stack = stored->stack;
        return &finding->noticed.message;
    case PART_NOTE:
        ARRAY_APPEND(&finding->notes, (struct note){.stack = stored->stack});
        return &ARRAY_LAST(&finding->notes)->message;
    case PART_ARGUMENT_TYPE:
        if (suspect)
            ARRAY_APPEND(&suspect->arguments, (struct argument){.value = alloc_string("")});
        return suspect ? &ARRAY_LAST(&suspect->arguments)->type : NULL;
    default:
        return suspect && suspect->arguments.count ? &ARRAY_LAST(&suspect->arguments)->value : NULL;
    }
}

void restore_finding_text(struct diagnosis *diagnosis, const void *event)
{
    const struct finding_text_event *stored = event;
    struct finding *finding = diagnosis->findings.count ? *ARRAY_LAST(&diagnosis->findings) : NULL;
    char **place = finding ? place_of(finding, stored) : NULL;
    if (!place)
        return;
    free(*place);
    *place = alloc_string(stored->text);
    if (stored->part == PART_CAUSE)
        *(struct finding **)map_insert(&diagnosis->causes, stored->text, strlen(stored->text),
                                       sizeof(void *)) = finding;
}
