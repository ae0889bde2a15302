#include "tracer/watch/faults.h"

#include "trace/errors.h"
#include "tracer/journal/definitions.h"
#include "tracer/journal/evidence.h"
#include "tracer/model/context_use.h"
#include "tracer/model/doubt.h"
#include "tracer/model/graphs.h"
#include "tracer/model/stream_table.h"
#include "tracer/watch/driver_faults.h"
#include "tracer/watch/fault_causes.h"
#include "tracer/watch/fault_progress.h"

#include <stdatomic.h>
#include <unistd.h>

enum {
    PATIENCE_STEPS = 500,
    STEP_US = 1000,
    MOST_REPLAYS_WITH_ARGUMENTS = 16,
    MOST_COMPLETIONS = 4
};

/* The driver's thread that prints an assert cannot wait for the fault lock, whose holder may be
 * waiting for that message. */
static struct lock lock = LOCK(RANK_EVIDENCE);
static bool has_evidence GUARDED_BY(lock); /* or it is being gathered */
static _Atomic bool has_assert;

/* Of the latest evidence, while that may lack the work of a call that was under way. */
static _Atomic int incomplete_error;
static const struct context *_Atomic incomplete_context;

struct gathering {
    bool ends_work;
    uint32_t submitters;
    struct work_list suspects;
    struct argument_list arguments;
};

static bool count_submitters(struct stream *stream, void *count)
{
    *(uint32_t *)count += stream->submitters;
    return false;
}

static uint32_t calls_under_way(void)
{
    uint32_t count = 0;
    streams_visit(BUSY_STREAMS, count_submitters, &count);
    return count;
}

/* The culprit's own call may not have returned yet, and a driver thread may still be printing an
 * assert's message. */
static void wait_for_evidence(int error)
{
    for (int step = 0;
         step < PATIENCE_STEPS && (calls_under_way() || (error == ERROR_ASSERT && !has_assert));
         step++)
        usleep(STEP_US);
}

static bool gather(struct stream *stream, void *data) NEEDS(stream->lock)
{
    struct gathering *gathering = data;
    size_t next = gathering->suspects.work.count;
    gathering->submitters += stream->submitters;
    stream_list_work(stream, &gathering->suspects, WORK_POSSIBLY_FAULTING);
    const struct queued_work *suspects = gathering->suspects.work.items;
    size_t last = gathering->suspects.work.count;
    FOR_EACH_ARGUMENTS (arguments, &stream->arguments) {
        while (next < last && suspects[next].work.sequence < arguments->sequence)
            next++;
        if (next < last && suspects[next].work.sequence == arguments->sequence)
            arguments_copy(&gathering->arguments, arguments);
    }
    if (gathering->ends_work)
        stream_forget_work(stream);
    return false;
}

enum evidence_depth {
    WITHOUT_CAUSES,
    WITH_CAUSES,
    FINAL /* the streams forget their work too */
};

/* A fault can take the process's other contexts with it, so the suspects come from all of them. */
static void record_evidence(const struct context *context, int error, enum evidence_depth depth)
{
    struct gathering gathering = {.ends_work = depth == FINAL};
    incomplete_context = context;
    incomplete_error = error;
    bool is_exact = read_progress_at_fault();
    streams_visit(BUSY_STREAMS, gather, &gathering);
    if (depth == FINAL || !gathering.submitters)
        incomplete_error = 0;
    work_list_sort(&gathering.suspects);
    record(&(struct fault_sign_event){EVENT_HEAD(EVENT_FAULT_SIGN, fault_sign_event), error,
                                      journal_time(), context ? context->id : 0,
                                      gathering.submitters}
                .head);
    record_suspects(SUSPECTED_OF_FAULT, &gathering.suspects,
                    (launch_numbers_may_vary() ? SUSPECTS_NUMBERS_MAY_VARY : 0) |
                        (is_exact ? 0 : SUSPECTS_UNNARROWED));
    uint64_t newest = 0, replays = 0;
    FOR_EACH (suspect, &gathering.suspects.work) {
        graph_record_running_nodes(suspect);
        if (suspect->executable && replays++ < MOST_REPLAYS_WITH_ARGUMENTS)
            graph_copy_arguments(suspect, &gathering.arguments);
        newest = suspect->work.sequence;
    }
    if (depth != WITHOUT_CAUSES && newest)
        record_causes(context, error, &gathering.arguments, newest);
    ARRAY_FREE(&gathering.suspects.work);
    arguments_free(&gathering.arguments);
}

static void set_has_evidence(bool value)
{
    lock_take(&lock);
    has_evidence = value;
    lock_release(&lock);
}

/* Their next work must not be blamed for the fault again. */
static void mark_the_dead(struct context *first)
{
    FOR_EACH_CONTEXT (context)
        if (context != first && !context->dead && !context->destroyed && !context->foreseen_error)
            context->foreseen_error = context_error(context->handle);
    FOR_EACH_CONTEXT (context)
        if (context == first || context->foreseen_error)
            context->dead = true;
    contexts_note_fault();
}

static void record_fault(struct context *context, struct fault_event *fault) NEEDS(fault_lock)
{
    set_has_evidence(true);
    if (calls_under_way())
        record_evidence(context, fault->error, WITHOUT_CAUSES);
    wait_for_evidence(fault->error);
    mark_the_dead(context);
    record_evidence(context, fault->error, FINAL);
    record(&fault->head);
    streams_note_fault();
    driver_fault_forget();
    has_assert = false;
    /* More messages of the same assert may come, and say nothing of the work that runs by then. */
    set_has_evidence(fault->error == ERROR_ASSERT);
}

void fault_noticed(struct thread *thread, CUcontext handle, int error, enum noticed_by noticed_by)
{
    if (error == ERROR_EXTERNAL_DEVICE && !context_error(handle))
        return;
    thread->current.met_a_fault = true;
    lock_take(&fault_lock);
    struct context *context = context_find(handle);
    if (context ? !context->dead : !contexts_have_faulted())
        record_fault(context,
                     &(struct fault_event){EVENT_HEAD(EVENT_FAULT, fault_event), error,
                                           thread_origin(thread), context ? context->id : 0,
                                           noticed_by, context ? context->stack_limit : 0});
    lock_release(&fault_lock);

    /* Whichever thread recorded it, the finding must be out before this one can end the process. */
    journal_raise_urgency(URGENCY_NOW);
}

bool fault_was_recorded(const struct context *context)
{
    if (!context || !context->dead)
        return false;
    lock_take(&fault_lock);
    lock_release(&fault_lock);
    journal_raise_urgency(URGENCY_NOW);
    return true;
}

void fault_foreseen(struct context *context, int error)
{
    lock_take(&fault_lock);
    context->foreseen_error = error;
    if (!context->dead) {
        set_has_evidence(true);
        record_evidence(context, error, WITH_CAUSES);
    }
    lock_release(&fault_lock);
}

void fault_announced_by_assert(const char *message)
{
    static _Atomic bool had_one;
    record_text(EVENT_ASSERT, message);
    if (!atomic_exchange(&had_one, true))
        kernels_record_assert_holders(message);
    has_assert = true;
    lock_take(&lock);
    if (!has_evidence)
        record_evidence(NULL, ERROR_ASSERT, WITHOUT_CAUSES);
    has_evidence = true;
    lock_release(&lock);
}

void fault_complete_evidence(void)
{
    static _Atomic int completions;
    if (!incomplete_error || completions >= MOST_COMPLETIONS)
        return;
    lock_take(&fault_lock);
    if (incomplete_error) {
        set_has_evidence(true);
        int error = incomplete_error;
        completions++;
        if (error)
            record_evidence(incomplete_context, error, WITH_CAUSES);
    }
    lock_release(&fault_lock);
}
