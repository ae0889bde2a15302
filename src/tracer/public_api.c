#include "tracer/public_api.h"

#include "base/alloc.h"
#include "protocol/gate.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/journal/evidence.h"
#include "tracer/live/live.h"
#include "tracer/watch/heartbeat.h"
#include "tracer/watch/own_waits.h"

#include <stdlib.h>

static struct lock lock = LOCK(RANK_OWNER);
static char *early_label GUARDED_BY(lock); /* set before recording starts */

UNCHECKED void public_adopt_label(char *label)
{
    early_label = label;
}

/* Null for none. */
static const char *label_or_test(const char *label)
{
    return label && *label ? label : gate_variable(TEST_VARIABLE);
}

void public_record_early_label(void)
{
    lock_take(&lock);
    if (label_or_test(early_label))
        record_label(label_or_test(early_label));
    lock_release(&lock);
}

static void apply_label(void *argument)
{
    const char *label = argument && *(char *)argument ? argument : NULL;
    lock_take(&lock);
    free(early_label);
    early_label = NULL;
    if (process_is_recorded())
        record_label(label_or_test(label));
    else if (label)
        early_label = alloc_string(label);
    lock_release(&lock);
}

void public_set_label(const char *label)
{
    if (!tracer_gave_up)
        guarded(apply_label, (void *)label);
}

struct query {
    long first;
    char *text;
};

static void answer(void *argument)
{
    struct query *query = argument;
    query->text = query->first >= 0 ? live_describe(query->first) : NULL;
}

long public_count_findings(void)
{
    return live_count() + tracer_gave_up;
}

char *public_describe_findings(long first)
{
    struct query query = {.first = first};
    if (!tracer_gave_up)
        guarded(answer, &query);
    return query.text;
}

static void answer_with_record(void *argument)
{
    struct query *query = argument;
    query->text = live_record((size_t)query->first);
}

char *public_finding_record(long index)
{
    struct query query = {.first = index};
    if (!tracer_gave_up)
        guarded(answer_with_record, &query);
    return query.text;
}

static void wait_job(void *unused)
{
    (void)unused;
    heartbeat_check();
    wait_for_all_contexts(journal_time() + tracer_options.exit_wait, NOTICED_BY_LAUNCHTRACE_WAIT);
    journal_raise_urgency(URGENCY_NOW);
}

void public_wait(void)
{
    if (tracer_state == TRACER_TRACING)
        guarded(wait_job, NULL);
}

UNCHECKED void public_forget(void)
{
    lock = (struct lock)LOCK(RANK_OWNER);
    early_label = NULL;
}
