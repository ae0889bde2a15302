#include "tracer/calls/forked.h"

#include "trace/errors.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/threads.h"
#include "tracer/stacks/stacks.h"

#include <string.h>
#include <unistd.h>

static struct raw_stack initialisation;
static uint32_t initialising_process;

void fork_remember_initialisation(void)
{
    stack_capture(&initialisation, NULL, "cuInit", 0);
    initialisation.python_is_live = false;
    initialising_process = (uint32_t)getpid();
}

void fork_let_go_of_parent(void)
{
    if (tracer_state == TRACER_LOADED)
        return;
    if (tracer_state == TRACER_TRACING)
        tracer_state = TRACER_FORKED;
    recorder_forget();
    stacks_forget();
    threads_forget();
}

/* Workers routinely ask about the GPU, and destroy the objects that they inherited. */
static bool tries_to_use_the_gpu(const char *name)
{
    static const char *const WORDS[] = {"Launch", "alloc",       "Alloc",     "Memcpy",
                                        "Memset", "Synchronize", "CtxCreate", "StreamCreate"};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if (strstr(name, WORDS[i]))
            return true;
    return false;
}

void fork_observe_call(const struct traced_api *api, bool has_returned, int error)
{
    static _Thread_local bool inside_runtime;
    if (api->is_runtime)
        inside_runtime = !has_returned;
    if (inside_runtime || error != ERROR_NOT_INITIALISED || !tries_to_use_the_gpu(api->name))
        return;
    tracer_lock();
    if (!recorder_started())
        recorder_start(0);
    tracer_unlock();

    struct raw_stack stack;
    stack_capture(&stack, NULL, api->name, 0);
    struct forked_use_event event = {EVENT_HEAD(EVENT_FORKED_USE, forked_use_event), error,
                                     .parent_pid = initialising_process};
    event.origin =
        (struct origin){recorder_time(), (uint32_t)gettid(), stack_record_and_lock(&stack)};
    tracer_unlock();
    event.parent_stack = stack_record_and_lock(&initialisation);
    record(&event.head);
    tracer_unlock();
}
