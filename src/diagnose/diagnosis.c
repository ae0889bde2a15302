#include "diagnose/rules/rules.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void count_launch(struct diagnosis *diagnosis, const struct work_event *work)
{
    diagnosis->time = work->time;
    if (!work->number)
        return;
    diagnosis->launches++;
    diagnosis->recent[work->number % RECENT_LAUNCHES] = *work;
    if (diagnosis->launching_thread && diagnosis->launching_thread != work->thread)
        diagnosis->numbers_may_vary = true;
    diagnosis->launching_thread = work->thread;
}

static void count_work(struct diagnosis *diagnosis, const void *event)
{
    const struct work_event *work = event;
    const struct site *site = catalog_site(&diagnosis->catalog, work->site);
    diagnosis->numbers_may_vary |=
        site->kind == WORK_GRAPH || site->kind == WORK_UNKNOWN || (site->flags & SITE_CAPTURED);
    count_launch(diagnosis, work);
}

static void count_refusal(struct diagnosis *diagnosis, const void *event)
{
    diagnosis->numbers_may_vary = true;
    count_launch(diagnosis, &((const struct refusal_event *)event)->launch);
}

static void count_sync(struct diagnosis *diagnosis, const void *event)
{
    const struct sync_event *sync = event;
    diagnosis->syncs++;
    diagnosis->time = sync->origin.time + sync->duration;
}

static void note_progress(struct diagnosis *diagnosis, const void *event)
{
    (void)event;
    diagnosis->hung_through = 0;
}

static void note_label(struct diagnosis *diagnosis, const void *event)
{
    const struct text_event *label = event;
    ARRAY_APPEND(&diagnosis->labels, *label);
    diagnosis->label = label->text;
    diagnosis->time = label->time;
}

static void note_remark(struct diagnosis *diagnosis, const void *event)
{
    ARRAY_APPEND(&diagnosis->remarks, ((const struct text_event *)event)->text);
}

static void note_blind_spot(struct diagnosis *diagnosis, const void *event)
{
    if (!diagnosis->blind_spot)
        diagnosis->blind_spot = ((const struct text_event *)event)->text;
}

static void note_end(struct diagnosis *diagnosis, const void *event)
{
    const struct end_event *end = event;
    diagnosis->complete = true;
    diagnosis->status = end->status;
    diagnosis->time = end->time;
}

enum {
    MOST_RULES_AN_EVENT = 3
};

static rule *const RULES[EVENT_TYPE_END][MOST_RULES_AN_EVENT] = {
    [EVENT_WORK] = {count_work, printf_note_launch},
    [EVENT_REFUSAL] = {count_refusal, rule_launch_rejected, rule_no_kernel_image},
    [EVENT_PROGRESS] = {note_progress},
    [EVENT_SYNC] = {count_sync, printf_note_sync},
    [EVENT_ARGUMENT] = {collect_argument},
    [EVENT_NODE_RUNNING] = {collect_running_node},
    [EVENT_ASSERT] = {collect_assert},
    [EVENT_FAULT] = {rule_kernel_fault},
    [EVENT_FAULT_SIGN] = {collect_fault_sign},
    [EVENT_BLIND_SPOT] = {note_remark, note_blind_spot},
    [EVENT_WAITER] = {collect_waiter},
    [EVENT_STALL] = {rule_kernel_hang},
    [EVENT_PRINTF_BUFFER] = {printf_note_buffer},
    [EVENT_PRINTF_DRAIN] = {rule_printf_overflow},
    [EVENT_PRINTED] = {printf_note_output},
    [EVENT_EXIT_WAIT] = {rule_printf_unflushed},
    [EVENT_NO_DRIVER] = {rule_no_driver},
    [EVENT_NOT_TRACED] = {rule_not_traced},
    [EVENT_API_ERROR] = {rule_api_error},
    [EVENT_ERROR_READ] = {rule_stale_error},
    [EVENT_CAPTURE_ESCAPE] = {rule_capture_escape},
    [EVENT_FORKED_USE] = {rule_used_after_fork},
    [EVENT_LABEL] = {note_label},
    [EVENT_REMARK] = {note_remark},
    [EVENT_END] = {note_end},
    [EVENT_DROPPED] = {restore_totals},
    [EVENT_PRINTF_POSITION] = {restore_printf_position},
    [EVENT_FINDING] = {restore_finding},
    [EVENT_FINDING_LAUNCH] = {restore_finding_launch},
    [EVENT_FINDING_TEXT] = {restore_finding_text},
};

static bool only_went_into_a_graph(const struct diagnosis *diagnosis, const struct event *event)
{
    const struct work_event *work = (const void *)event;
    return event->type == EVENT_WORK &&
           (catalog_site(&diagnosis->catalog, work->site)->flags & SITE_CAPTURED);
}

bool diagnosis_feed(struct diagnosis *diagnosis, const struct event *event)
{
    if (!catalog_add(&diagnosis->catalog, event))
        return false;
    if (!only_went_into_a_graph(diagnosis, event))
        queues_feed(&diagnosis->queues, event, diagnosis->label);
    for (int i = 0; i < MOST_RULES_AN_EVENT && RULES[event->type][i]; i++)
        RULES[event->type][i](diagnosis, event);
    return true;
}

void diagnosis_finish(struct diagnosis *diagnosis)
{
    note_unread_errors(diagnosis);
    rule_unreported_fault(diagnosis);
    rule_provisional_failure(diagnosis);
    rule_unfinished_launches(diagnosis);
}

static uint32_t mistake_number(struct diagnosis *diagnosis, enum finding_kind kind, int error,
                               const char *cause)
{
    char *key = alloc_format("%d %d %s", kind, error, cause);
    uint32_t *number = map_insert(&diagnosis->mistakes, key, strlen(key), sizeof *number);
    free(key);
    if (!*number)
        *number = (uint32_t)map_count(&diagnosis->mistakes);
    return *number;
}

struct finding *raise_finding(struct diagnosis *diagnosis, enum finding_kind kind, int error,
                              const char *cause, ...)
{
    /* The label is part of the cause, so that each test that repeats a mistake fails. */
    char key[512];
    int prefix = snprintf(key, sizeof key, "%d %d %u ", kind, error, diagnosis->label);
    va_list arguments;
    va_start(arguments, cause);
    vsnprintf(key + prefix, sizeof key - (size_t)prefix, cause, arguments);
    va_end(arguments);

    struct finding **known = map_insert(&diagnosis->causes, key, strlen(key), sizeof(void *));
    if (!*known) {
        *known = alloc_zeroed(sizeof **known);
        **known = (struct finding){.kind = kind,
                                   .severity = KINDS[kind].severity,
                                   .error = error,
                                   .time = diagnosis->time,
                                   .label = diagnosis->label,
                                   .cause = alloc_string(key),
                                   .mistake = mistake_number(diagnosis, kind, error, key + prefix)};
        ARRAY_APPEND(&diagnosis->findings, *known);
    }
    (*known)->count++;
    return *known;
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    FOR_EACH (finding, &diagnosis->findings)
        finding_free(*finding);
    ARRAY_FREE(&diagnosis->findings);
    ARRAY_FREE(&diagnosis->labels);
    ARRAY_FREE(&diagnosis->remarks);
    ARRAY_FREE(&diagnosis->evidence.arguments);
    ARRAY_FREE(&diagnosis->evidence.running_nodes);
    ARRAY_FREE(&diagnosis->evidence.waiters);
    ARRAY_FREE(&diagnosis->printf.last_sync_sites);
    map_clear(&diagnosis->printf.buffers);
    map_clear(&diagnosis->printf.printers);
    map_clear(&diagnosis->causes);
    map_clear(&diagnosis->mistakes);
    map_clear(&diagnosis->unread_errors);
    map_clear(&diagnosis->refused_opt_ins);
    queues_free(&diagnosis->queues);
    catalog_free(&diagnosis->catalog);
}
