#include "tracer/watch/faults.h"

#include "trace/errors.h"
#include "tracer/host/log_output.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/arguments.h"
#include "tracer/model/context_use.h"
#include "tracer/model/contexts.h"
#include "tracer/model/graphs.h"
#include "tracer/model/streams.h"
#include "tracer/model/threads.h"

#include <unistd.h>

enum {
    PATIENCE_STEPS = 500,
    STEP_US = 1000,
    MOST_SUSPECTS_WITH_ARGUMENTS = 64
};

static bool is_reporting;

static uint32_t calls_under_way(void)
{
    uint32_t calls = 0;
    MAP_FOR_EACH (struct stream, stream, &streams)
        calls += stream->calls;
    return calls;
}

/* The culprit's own call may not have returned yet, and a driver thread may still be printing an
 * assert's message. Needs the lock, and lets go of it meanwhile. */
static void wait_for_evidence(int error)
{
    for (int step = 0; step < PATIENCE_STEPS; step++) {
        if (!calls_under_way() && (error != ERROR_ASSERT || recorded()->evidence.asserts))
            return;
        tracer_unlock();
        usleep(STEP_US);
        tracer_lock();
    }
}

/* Needs the lock, and lets go of it to describe the arguments. */
static void record_evidence(const struct context *context, int error, bool with_arguments)
{
    streams_advance();
    record(&(struct fault_sign_event){EVENT_HEAD(EVENT_FAULT_SIGN, fault_sign_event), error,
                                      recorder_time(), context ? context->id : 0, calls_under_way()}
                .head);
    struct work_list running =
        queues_list(&recorded()->queues, &recorded()->catalog, 0, WORK_POSSIBLY_FAULTING);
    for (size_t i = 0; i < running.work.count; i++) {
        graph_record_running_nodes(&running.work.items[i].work);
        if (with_arguments && i < MOST_SUSPECTS_WITH_ARGUMENTS)
            arguments_record(running.work.items[i].work.sequence);
    }
    ARRAY_FREE(&running.work);
}

/* A fault can take other contexts with it, whose next work must not be blamed for it again. Needs
 * the lock, and lets go of it meanwhile. */
static void look_for_other_deaths(const struct context *first)
{
    for (size_t i = 0; i < contexts.all.count; i++) {
        struct context *context = contexts.all.items[i];
        if (context == first || context->dead || context->destroyed || context->foreseen_error)
            continue;
        tracer_unlock();
        int error = context_error(context->handle);
        tracer_lock();
        context->foreseen_error = error;
    }
}

void fault_noticed(struct thread *thread, CUcontext handle, int error, uint32_t noticed_by)
{
    if (error == ERROR_EXTERNAL_DEVICE && !context_error(handle))
        return;
    thread->current.met_a_fault = true;
    fault_lock();
    tracer_lock();
    struct context *context = context_find(handle);
    bool is_news = context ? !context->dead : !recorded()->faulted;
    tracer_unlock();
    if (is_news) {
        struct origin origin = thread_call_and_lock(thread);
        is_reporting = true;
        if (calls_under_way())
            record_evidence(context, error, false);
        wait_for_evidence(error);
        look_for_other_deaths(context);
        record_evidence(context, error, true);
        record(&(struct fault_event){EVENT_HEAD(EVENT_FAULT, fault_event), error, origin,
                                     context ? context->id : 0, noticed_by,
                                     context ? context->stack_limit : 0}
                    .head);
        if (context)
            context->dead = true;
        FOR_EACH (other, &contexts.all)
            if ((*other)->foreseen_error)
                (*other)->dead = true;
        is_reporting = false;
        tracer_unlock();
        log_output_flush();
    }
    fault_unlock();
}

void fault_foreseen(struct context *context, int error)
{
    fault_lock();
    tracer_lock();
    context->foreseen_error = error;
    is_reporting = true;
    if (!context->dead)
        record_evidence(context, error, true);
    is_reporting = false;
    tracer_unlock();
    fault_unlock();
}

void fault_announced_by_assert(void)
{
    tracer_lock();
    if (!is_reporting && !recorded()->evidence.sign.error)
        record_evidence(NULL, ERROR_ASSERT, false);
    tracer_unlock();
}
