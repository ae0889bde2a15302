/* kernel-hang: the work that is running, and the threads that wait for it. */
#include "diagnose/rules/rules.h"

void collect_waiter(struct diagnosis *diagnosis, const void *event)
{
    ARRAY_APPEND(&diagnosis->evidence.waiters, ((const struct waiter_event *)event)->origin);
}

void note_stall(struct diagnosis *diagnosis, const void *event)
{
    diagnosis->time = ((const struct stall_event *)event)->time;
    diagnosis->hung_through = diagnosis->queues.last_sequence;
}

void note_hung(struct diagnosis *diagnosis, const void *event)
{
    diagnosis->hung_through = ((const struct hung_event *)event)->through;
}

static char *message_for(const struct catalog *catalog, const struct finding *finding,
                         uint64_t stalled)
{
    if (finding->launches.count != 1)
        return alloc_format("the GPU has made no progress for %s, with %s", duration(stalled).text,
                            counted(finding->launches.count, "suspect", "suspects").text);
    char *subject = subject_of(catalog, &finding->launches.items[0].work);
    char *message = alloc_format("%s has not finished, and the GPU has made no progress for %s",
                                 subject, duration(stalled).text);
    free(subject);
    return message;
}

static char *help_for(const struct catalog *catalog, const struct finding *finding)
{
    bool has_kernel = !finding->launches.count;
    FOR_EACH (suspect, &finding->launches) {
        uint32_t kind = catalog_site(catalog, suspect->work.site)->kind;
        has_kernel |= kind == WORK_LAUNCH || kind == WORK_GRAPH;
    }
    if (has_kernel)
        return alloc_format("if the kernel is only slow, raise hang-timeout-s; while the process "
                            "lives, `cuda-gdb -p %u` shows where it is",
                            catalog->process.pid);
    return alloc_string("later work on its stream cannot start; if it is only slow, raise "
                        "hang-timeout-s");
}

void rule_kernel_hang(struct diagnosis *diagnosis, const void *event)
{
    const struct stall_event *stall = event;
    const struct catalog *catalog = &diagnosis->catalog;
    struct work_list running;
    if (!take_listed_suspects(diagnosis, SUSPECTED_OF_HANG, &running))
        running = queues_list(&diagnosis->queues, catalog, stall->context, WORK_POSSIBLY_RUNNING);
    struct finding *finding =
        raise_finding(diagnosis, FINDING_KERNEL_HANG, 0, "%u",
                      running.work.count ? running.work.items[0].work.site : 0);
    if (!finding->message) {
        add_suspects(finding, &running);
        complete_suspects(diagnosis, finding);
        finding->message = message_for(catalog, finding, stall->duration);
        FOR_EACH (waiter, &diagnosis->evidence.waiters)
            finding_note(finding, waiter->stack, "thread %u waits in %s", waiter->thread,
                         catalog_function(catalog, waiter->stack));
        finding->help = help_for(catalog, finding);
    }
    ARRAY_FREE(&running.work);
    diagnosis->evidence.waiters.count = 0;
}
