/* not-traced: a run that was not followed to its end must not look clean. */
#include "diagnose/rules/rules.h"

enum {
    MOST_LISTED = 20
};

void diagnosis_not_traced(struct diagnosis *diagnosis, const char *reason, const char *help)
{
    struct finding *finding = raise_finding(diagnosis, FINDING_NOT_TRACED, 0, "%s", reason);
    if (finding->message)
        return;
    finding->message = alloc_string(reason);
    finding->help = help && *help ? alloc_string(help) : NULL;
}

static void raise_failure(struct diagnosis *diagnosis, const struct not_traced_event *failure)
{
    diagnosis_not_traced(diagnosis, catalog_string(&diagnosis->catalog, failure->reason),
                         catalog_string(&diagnosis->catalog, failure->help));
}

void rule_not_traced(struct diagnosis *diagnosis, const void *event)
{
    const struct not_traced_event *failure = event;
    diagnosis->time = failure->time;
    if (failure->provisional)
        diagnosis->provisional_failure = *failure;
    else
        raise_failure(diagnosis, failure);
}

void rule_provisional_failure(struct diagnosis *diagnosis)
{
    if (diagnosis->provisional_failure.provisional)
        raise_failure(diagnosis, &diagnosis->provisional_failure);
}

static const char *help_for(const struct diagnosis *diagnosis)
{
    if (diagnosis->exit_wait_gave_up)
        return "wait for them in the program, or raise exit-wait-s";
    if (diagnosis->complete)
        return "wait for them before their context is destroyed";
    return "the process crashed, was killed or skipped its exit handlers. One of these may have "
           "faulted; cudaDeviceSynchronize() before that point would tell";
}

void rule_unfinished_launches(struct diagnosis *diagnosis)
{
    struct work_list unfinished =
        queues_list(&diagnosis->queues, &diagnosis->catalog, 0, WORK_UNFINISHED);
    size_t count = 0;
    bool is_all_hung = true;
    FOR_EACH (queued, &unfinished.work) {
        if (work_counts_as_launch(queued)) {
            is_all_hung &= queued->work.sequence <= diagnosis->hung_through;
            unfinished.work.items[count++] = *queued;
        }
    }
    if (is_all_hung) {
        ARRAY_FREE(&unfinished.work);
        return;
    }
    struct finding *finding = raise_finding(diagnosis, FINDING_NOT_TRACED, 0, "unfinished");
    free(finding->message);
    finding->message =
        alloc_format("the %s with %s%s in flight, not known to have finished",
                     diagnosis->complete ? "process exited" : "trace ends",
                     unfinished.folded ? "over " : "", counted(count, "launch", "launches").text);
    free(finding->help);
    finding->help = alloc_string(help_for(diagnosis));
    unfinished.work.count = count < MOST_LISTED ? count : MOST_LISTED;
    unfinished.folded = false;
    add_suspects(finding, &unfinished);
    if (count > MOST_LISTED)
        finding_note(finding, 0, "the oldest %d are listed", MOST_LISTED);
}
