#include "tracer/public_api.h"

#include "tracer/guard/guard.h"
#include "tracer/intake/callbacks.h"
#include "tracer/journal/definitions.h"
#include "tracer/live/live.h"
#include "tracer/watch/own_waits.h"

static char *early_label; /* set before recording starts */

void requests_adopt_label(char *label)
{
    early_label = label;
}

void requests_record_early_label(void)
{
    if (early_label && *early_label)
        record_text(EVENT_LABEL, early_label);
}

static void apply_label(void *label)
{
    tracer_lock();
    if (recorder_started()) {
        record_text(EVENT_LABEL, label && *(char *)label ? label : NULL);
    } else {
        free(early_label);
        early_label = label ? alloc_string(label) : NULL;
    }
    tracer_unlock();
}

void request_label(const char *label)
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
    tracer_lock();
    query->text = query->first >= 0 ? live_log_describe(query->first) : NULL;
    tracer_unlock();
}

long request_finding_count(void)
{
    return live_log_count() + tracer_gave_up;
}

char *request_description(long first)
{
    struct query query = {.first = first};
    if (!tracer_gave_up)
        guarded(answer, &query);
    return query.text;
}

static void wait_job(void *unused)
{
    (void)unused;
    callbacks_check_they_come();
    wait_for_all_contexts(recorder_time() + tracer_options.exit_wait, NOTICED_BY_LAUNCHTRACE_WAIT);
}

void request_wait(void)
{
    if (tracer_state == TRACER_TRACING)
        guarded(wait_job, NULL);
}
