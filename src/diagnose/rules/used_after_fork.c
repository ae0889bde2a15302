/* used-after-fork: the child's call, and the place where its parent initialised CUDA. */
#include "diagnose/rules/rules.h"

void rule_used_after_fork(struct diagnosis *diagnosis, const void *event)
{
    const struct forked_use_event *use = event;
    diagnosis->time = use->origin.time;
    struct finding *finding = raise_finding(diagnosis, FINDING_USED_AFTER_FORK, use->error, "fork");
    if (finding->message)
        return;
    finding->message =
        alloc_format("%s failed because this process was forked after CUDA had been initialised",
                     catalog_function(&diagnosis->catalog, use->origin.stack));
    finding->noticed = (struct note){alloc_string("called from"), use->origin.stack};
    finding_note(finding, use->parent_stack, "process %u initialised CUDA here", use->parent_pid);
    finding->help = alloc_string("fork before the first CUDA call, or start the child afresh: in "
                                 "Python, with the 'spawn' start method");
}
