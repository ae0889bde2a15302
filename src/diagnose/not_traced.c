/* not-traced: a run that was not followed to its end must not look clean. */
#include "diagnose/rules.h"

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

void rule_not_traced(struct diagnosis *diagnosis, const void *event)
{
    const struct not_traced_event *failure = event;
    diagnosis->time = failure->time;
    diagnosis_not_traced(diagnosis, catalog_string(&diagnosis->catalog, failure->reason),
                         catalog_string(&diagnosis->catalog, failure->help));
}

static const char *help_for(const struct diagnosis *diagnosis)
{
    if (diagnosis->exit_wait_gave_up)
        return "wait for them in the program, or raise exit-wait-s";
    if (diagnosis->complete)
        return "wait for them before their context is destroyed";
    return "if the process ends this way on purpose, call cudaDeviceSynchronize() first";
}

void rule_unfinished_launches(struct diagnosis *diagnosis)
{
    struct work_list unfinished =
        queues_list(&diagnosis->queues, &diagnosis->catalog, 0, WORK_UNFINISHED);
    size_t count = 0;
    FOR_EACH (queued, &unfinished.work)
        if (queued->work.number)
            unfinished.work.items[count++] = *queued;
    if (count == 0 || diagnosis->stalled) {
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
