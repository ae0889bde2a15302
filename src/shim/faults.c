#include "shim/faults.h"

#include "shim/arguments.h"
#include "shim/contexts.h"
#include "shim/door.h"
#include "shim/graphs.h"
#include "shim/recorder.h"
#include "shim/streams.h"
#include "shim/thread.h"
#include "trace/errors.h"

#include <unistd.h>

enum {
    PATIENCE_STEPS = 500,
    STEP_US = 1000,
    MOST_SUSPECTS_WITH_ARGUMENTS = 64
};

static bool a_call_is_under_way(void)
{
    MAP_FOR_EACH (struct stream, stream, &streams)
        if (stream->calls)
            return true;
    return false;
}

/* The culprit's own call may not have returned yet, and a driver thread may still be printing an
 * assert's message. Needs the lock, and lets go of it meanwhile. */
static void wait_for_evidence(int error)
{
    for (int step = 0; step < PATIENCE_STEPS; step++) {
        if (!a_call_is_under_way() && (error != ERROR_ASSERT || recorded()->evidence.asserts))
            return;
        tracer_unlock();
        usleep(STEP_US);
        tracer_lock();
    }
}

static void record_evidence(void)
{
    streams_advance();
    struct work_list running =
        queues_list(&recorded()->queues, &recorded()->catalog, 0, WORK_POSSIBLY_RUNNING);
    for (size_t i = 0; i < running.work.count; i++) {
        graph_record_running_nodes(&running.work.items[i].work);
        if (i < MOST_SUSPECTS_WITH_ARGUMENTS)
            arguments_record(running.work.items[i].work.sequence);
    }
    ARRAY_FREE(&running.work);
}

void fault_noticed(struct thread *thread, CUcontext handle, int error, uint32_t witness)
{
    thread->current.met_a_fault = true;
    fault_lock();
    tracer_lock();
    struct context *context = context_find(handle);
    bool is_news = context ? !context->dead : !recorded()->faulted;
    tracer_unlock();
    if (is_news) {
        struct call call = thread_call_and_lock(thread);
        wait_for_evidence(error);
        record_evidence();
        record(&(struct fault_event){EVENT_HEAD(EVENT_FAULT, fault_event), error, call,
                                     context ? context->id : 0, witness,
                                     context ? context->stack_limit : 0}
                    .head);
        if (context)
            context->dead = true;
        tracer_unlock();
    }
    fault_unlock();
}
