#include "diagnose/rules/rules.h"
#include "trace/schema.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void raise_to(uint64_t *total, uint64_t value)
{
    *total = value > *total ? value : *total;
}

static void count_launch(struct diagnosis *diagnosis, const struct work_event *work)
{
    diagnosis->time = work->time;
    if (!work->number)
        return;
    raise_to(&diagnosis->launches, work->number);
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
    raise_to(&diagnosis->syncs, sync->number);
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

static void note_ranges(struct diagnosis *diagnosis, const void *event)
{
    const struct ranges_event *ranges = event;
    struct occasion *known = MAP_INSERT(&diagnosis->ranges, ranges->thread, struct occasion);
    occasion_set_ranges(known, event, ranges->names, ranges->count);
    if (!ranges->count && !diagnosis->dropped_events) {
        text_free(&known->names);
        map_remove(&diagnosis->ranges, known);
    }
}

struct occasion diagnosis_ranges_of(const struct diagnosis *diagnosis, uint32_t thread)
{
    const struct occasion *known = MAP_FIND(&diagnosis->ranges, thread);
    return known ? *known
                 : (struct occasion){.knows_ranges =
                                         !diagnosis->dropped_events &&
                                         (diagnosis->catalog.process.flags & PROCESS_SEES_RANGES)};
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

static void note_checks(struct diagnosis *diagnosis, const void *event)
{
    diagnosis->checks = *(const struct checks_event *)event;
}

static void note_end(struct diagnosis *diagnosis, const void *event)
{
    const struct end_event *end = event;
    diagnosis->complete = true;
    diagnosis->status = end->status;
    diagnosis->time = end->time;
}

static void count_dropped(struct diagnosis *diagnosis, const void *event)
{
    const struct dropped_event *dropped = event;
    diagnosis->dropped_events = dropped->events;
    diagnosis->numbers_may_vary = true;
    raise_to(&diagnosis->launches, dropped->launches);
    raise_to(&diagnosis->syncs, dropped->syncs);
}

struct failure *failure_numbered(const struct diagnosis *diagnosis, uint32_t id)
{
    return id >= 1 && id <= diagnosis->failures.count ? &diagnosis->failures.items[id - 1] : NULL;
}

static void count_repeats(struct diagnosis *diagnosis, const struct tally *tally)
{
    struct failure *failure = failure_numbered(diagnosis, tally->failure);
    if (!failure || tally->count <= failure->count)
        return;
    if (failure->finding)
        failure->finding->count += tally->count - failure->count;
    failure->count = tally->count;
}

static void note_tally(struct diagnosis *diagnosis, const void *event)
{
    count_repeats(diagnosis, &((const struct tally_event *)event)->tally);
}

enum {
    MOST_RULES = 3
};

/* `always` also sees the repeats of a failure. */
static const struct {
    rule *rules[MOST_RULES];
    rule *always;
} RULES[EVENT_TYPE_END] = {
    [EVENT_WORK] = {{count_work, printf_note_launch, note_survival}},
    [EVENT_REFUSAL] = {{rule_launch_rejected, rule_no_kernel_image}, count_refusal},
    [EVENT_PROGRESS] = {{note_progress}},
    [EVENT_SYNC] = {{count_sync, printf_note_sync, note_survival}},
    [EVENT_SUSPECTS] = {{begin_suspects}},
    [EVENT_SUSPECT] = {{collect_suspect}},
    [EVENT_ARGUMENT] = {{collect_argument}},
    [EVENT_INNER_POINTER] = {{collect_argument}},
    [EVENT_ACCESS] = {{collect_access}},
    [EVENT_INSTRUCTION] = {{collect_instruction}},
    [EVENT_DEVICE_FRAME] = {{collect_device_frame}},
    [EVENT_ASSERT_HOLDER] = {{collect_assert_holder}},
    [EVENT_HOST_ACCESS] = {{rule_host_access}},
    [EVENT_RANGES] = {{note_ranges}},
    [EVENT_NODE_RUNNING] = {{collect_running_node}},
    [EVENT_ASSERT] = {{collect_assert}},
    [EVENT_FAULT] = {{rule_kernel_fault}},
    [EVENT_FAULT_SIGN] = {{collect_fault_sign}},
    [EVENT_BLIND_SPOT] = {{note_remark, note_blind_spot}},
    [EVENT_WAITER] = {{collect_waiter}},
    [EVENT_STALL] = {{rule_kernel_hang}, note_stall},
    [EVENT_HUNG] = {{note_hung}},
    [EVENT_PRINTF_BUFFER] = {{printf_note_buffer}},
    [EVENT_PRINTF_DRAIN] = {{rule_printf_overflow}, printf_note_drain},
    [EVENT_PRINTED] = {{printf_note_output}},
    [EVENT_PRINTF_TOTALS] = {{printf_note_totals}},
    [EVENT_EXIT_WAIT] = {{rule_printf_unflushed}},
    [EVENT_NO_DRIVER] = {{rule_no_driver}},
    [EVENT_NOT_TRACED] = {{rule_not_traced}},
    [EVENT_API_ERROR] = {{rule_api_error}},
    [EVENT_ERROR_READ] = {{rule_stale_error}},
    [EVENT_CAPTURE_ESCAPE] = {{rule_capture_escape}},
    [EVENT_FORKED_USE] = {{rule_used_after_fork}},
    [EVENT_LONG_PRINTF] = {{rule_printf_arguments}},
    [EVENT_EMPTY_KERNEL] = {{rule_empty_kernel}},
    [EVENT_CHECKS] = {{note_checks}},
    [EVENT_GUARD] = {{collect_guard}},
    [EVENT_OVERRUN] = {{rule_overrun}},
    [EVENT_UNWRITTEN] = {{rule_unwritten_memory}},
    [EVENT_RACE] = {{rule_stream_race}},
    [EVENT_LABEL] = {{note_label}},
    [EVENT_REMARK] = {{note_remark}},
    [EVENT_END] = {{note_end}},
    [EVENT_DROPPED] = {{count_dropped}},
    [EVENT_TALLY] = {{note_tally}},
    [EVENT_CHECKPOINT] = {{restore_totals}},
    [EVENT_FINDING] = {{restore_finding}},
    [EVENT_FINDING_LAUNCH] = {{restore_finding_launch}},
    [EVENT_FINDING_TEXT] = {{restore_finding_text}},
};

bool diagnosis_feed(struct diagnosis *diagnosis, const struct event *event)
{
    /* Nearly every event is work, which defines nothing. */
    if (event->type != EVENT_WORK && !catalog_add(&diagnosis->catalog, event))
        return false;
    queues_feed(&diagnosis->queues, &diagnosis->catalog, event, diagnosis->label);
    if (RULES[event->type].always)
        RULES[event->type].always(diagnosis, event);

    const struct tally *tally = event_tally(event);
    if (tally && tally->count > 1) {
        count_repeats(diagnosis, tally);
        return true;
    }
    diagnosis->latest_failure = (struct failure){.count = 1};
    for (int i = 0; i < MOST_RULES && RULES[event->type].rules[i]; i++)
        RULES[event->type].rules[i](diagnosis, event);
    if (tally && tally->failure == diagnosis->failures.count + 1)
        ARRAY_APPEND(&diagnosis->failures, diagnosis->latest_failure);
    return true;
}

void diagnosis_finish(struct diagnosis *diagnosis)
{
    note_unread_errors(diagnosis);
    rule_unreported_fault(diagnosis);
    rule_handled_crash(diagnosis);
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
    return diagnosis->latest_failure.finding = *known;
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    FOR_EACH (finding, &diagnosis->findings)
        finding_free(*finding);
    ARRAY_FREE(&diagnosis->findings);
    ARRAY_FREE(&diagnosis->labels);
    ARRAY_FREE(&diagnosis->remarks);
    ARRAY_FREE(&diagnosis->evidence.arguments);
    ARRAY_FREE(&diagnosis->evidence.device_frames);
    map_clear(&diagnosis->evidence.assert_holders);
    MAP_FOR_EACH (struct occasion, ranges, &diagnosis->ranges)
        text_free(&ranges->names);
    map_clear(&diagnosis->ranges);
    ARRAY_FREE(&diagnosis->evidence.running_nodes);
    ARRAY_FREE(&diagnosis->evidence.waiters);
    ARRAY_FREE(&diagnosis->printf.last_sync_sites);
    map_clear(&diagnosis->printf.capacities);
    map_clear(&diagnosis->printf.printers);
    map_clear(&diagnosis->causes);
    map_clear(&diagnosis->mistakes);
    ARRAY_FREE(&diagnosis->failures);
    for (int i = 0; i < SUSPICIONS; i++)
        ARRAY_FREE(&diagnosis->evidence.suspects[i].list.work);
    map_clear(&diagnosis->refused_opt_ins);
    queues_free(&diagnosis->queues);
    catalog_free(&diagnosis->catalog);
}
