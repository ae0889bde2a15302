#include "tracer/calls/forked.h"

#include "base/threads.h"
#include "trace/errors.h"
#include "tracer/guard/locks.h"
#include "tracer/journal/definitions.h"
#include "tracer/journal/evidence.h"
#include "tracer/stacks/stacks.h"

#include <unistd.h>

static struct raw_stack initialisation;
static uint32_t initialising_process;

void fork_remember_initialisation(void)
{
    stack_capture(&initialisation, NULL, "cuInit", 0);
    initialisation.python_is_live = false;
    initialising_process = (uint32_t)getpid();
}

bool is_forked_child(void)
{
    return (uint32_t)getpid() != initialising_process;
}

void fork_observe_call(const struct traced_api *api, bool has_returned, int error)
{
    static _Thread_local bool inside_runtime;
    if (api->is_runtime)
        inside_runtime = !has_returned;
    if (inside_runtime || error != ERROR_NOT_INITIALISED || !api->uses_gpu)
        return;
    struct raw_stack stack;
    stack_capture(&stack, NULL, api->name, 0);
    lock_take(&setup_lock);
    if (!process_is_recorded())
        record_process(0);
    struct forked_use_event event = {EVENT_HEAD(EVENT_FORKED_USE, forked_use_event), error,
                                     .parent_pid = initialising_process};
    event.origin =
        (struct origin){journal_time(), (uint32_t)own_thread_id(), stack_record(&stack, NULL)};
    event.parent_stack = stack_record(&initialisation, NULL);
    record_failure(&event.head, (struct cause){0}, NULL);
    lock_release(&setup_lock);
}
