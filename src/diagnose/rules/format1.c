/* A format 1 trace that reached its size limit holds its earlier findings and totals, in the place
 * of their events. */
#include "diagnose/rules/rules.h"
#include "trace/format1_events.h"

#include <string.h>

/* Format 1 stored no kind with a note, and these are the words that it had. */
static enum note_kind kind_of_note(const char *text)
{
    return strcmp(text, "the program read this error here") == 0 ? NOTE_WHETHER_READ : NOTE_OTHER;
}

void restore_totals(struct diagnosis *diagnosis, const void *event)
{
    const struct checkpoint_event *totals = event;
    diagnosis->time = totals->time;
    diagnosis->dropped_events = totals->events;
    diagnosis->launches = totals->launches;
    diagnosis->syncs = totals->syncs;
    diagnosis->faulted = totals->flags & CHECKPOINT_FAULT;
    diagnosis->hung_through =
        totals->flags & CHECKPOINT_STALL ? diagnosis->queues.last_sequence : 0;
    diagnosis->numbers_may_vary = true;
    diagnosis->printf.total =
        (struct printf_figures){totals->printf_written,
                                totals->printf_peak,
                                totals->printf_lost,
                                totals->printed_lines,
                                totals->printed_bytes,
                                totals->flags & CHECKPOINT_PRINTF_UNMEASURED,
                                totals->flags & CHECKPOINT_PRINTF_LOSS_INEXACT};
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
        ARRAY_APPEND(&finding->notes,
                     (struct note){.stack = stored->stack, .kind = kind_of_note(stored->text)});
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
