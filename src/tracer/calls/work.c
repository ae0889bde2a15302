#include "tracer/calls/work.h"

#include "base/rare.h"
#include "cuda/driver.h"
#include "trace/errors.h"
#include "tracer/calls/backlog.h"
#include "tracer/calls/decode.h"
#include "tracer/calls/handlers.h"
#include "tracer/calls/syncs.h"
#include "tracer/checks/checks.h"
#include "tracer/journal/definitions.h"
#include "tracer/journal/evidence.h"
#include "tracer/journal/occasions.h"
#include "tracer/model/captures.h"
#include "tracer/model/context_use.h"
#include "tracer/model/doubt.h"
#include "tracer/model/gpu_events.h"
#include "tracer/model/graphs.h"
#include "tracer/model/printf_buffer.h"
#include "tracer/model/stream_table.h"
#include "tracer/watch/exit.h"
#include "tracer/watch/fault_progress.h"
#include "tracer/watch/faults.h"

#include <stdatomic.h>
#include <string.h>

enum {
    LONGEST_UNMARKED_CHAIN = 1024, /* bounds the suspects among overlapping launches */
    OVERLAP_MEMORY = 16,
    PROVEN_AFTER = 64, /* runs of a site, after which it may get fewer markers */
    LONGEST_SPARSE_RUN = 16,
    LONGEST_CHAIN_RUN = 128,
};

static bool launches_block;
static _Atomic uint32_t first_launching_thread;

void work_start(void)
{
    const char *blocking = getenv("CUDA_LAUNCH_BLOCKING");
    launches_block = blocking && strcmp(blocking, "1") == 0;
}

struct site work_site(const struct details *details, uint32_t kernel, uint32_t stack)
{
    return (struct site){details->work, details->flags, kernel,
                         stack,         details->block, details->cluster};
}

/* A call that waits is a suspect for the fault that it returns, unless the fault came first. Its
 * own stream's markers show that, but not the other streams'. */
static void rule_out_earlier_fault(struct thread *thread, const struct cuda_call *call)
{
    const struct stream *stream = stream_find(thread, call);
    const struct context *context = context_find(stream_context_of(thread, call));
    bool is_possible = context && !context->dead && context_has_unfinished_work(context, stream);
    int error = is_possible ? context_error(context->handle) : 0;
    if (error)
        fault_noticed(thread, context->handle, error, NOTICED_BY_CALL);
}

/* A new call may also change what a graph runs. */
RARE static void note_unknown_call(const struct traced_api *api)
{
    doubt_model();
    if (!api->is_new)
        return;
    char *reason =
        alloc_format("the program calls %s, which is newer than this launchtrace", api->name);
    doubt_model_because(reason);
    free(reason);
}

/* Returns false if another thread has destroyed the stream since it was looked up. A marker that
 * was put off may be due ahead of the work. */
static bool join_submitters(struct stream *stream, const struct details *details, bool captured,
                            bool *marker_is_due)
{
    bool overlaps = details->flags & SITE_OVERLAPS;
    if (!captured && !overlaps)
        stream_note_implicit_order(stream);
    lock_take(&stream->lock);
    bool exists = !stream->is_gone && stream->handle == details->stream;
    if (exists && !captured && overlaps)
        stream_forget_latest_waits(stream);
    if (exists && !captured)
        stream_want_fence(stream);
    stream->submitters += exists;
    bool keeps_overlap = overlaps && stream->unmarked < LONGEST_UNMARKED_CHAIN;
    *marker_is_due = stream->marker_queued < stream->marker_wanted && !captured && !keeps_overlap;
    lock_release(&stream->lock);
    if (exists)
        stream_enlist(stream);
    return exists;
}

static void queue_marker(struct stream *stream)
{
    lock_take(&stream->lock);
    struct event_marker claimed = stream_claim_marker(stream);
    lock_release(&stream->lock);
    stream_queue_marker(stream, claimed);
}

static void before_submitting(struct thread *thread, const struct cuda_call *call)
{
    const struct details *details = &call->details;
    if (details->work == WORK_UNKNOWN)
        note_unknown_call(call->api);
    if (details->waiting)
        rule_out_earlier_fault(thread, call);
    bool captured = stream_is_capturing(details->stream);
    if (checks_are_on() && !captured)
        checks_before_work(thread, call);
    struct stream *stream;
    bool marker_is_due = false;
    while ((stream = stream_for(thread, call)) &&
           !join_submitters(stream, details, captured, &marker_is_due))
        continue;
    thread->submission = (struct submission){stream, .captured = captured};
    if (!stream)
        return;
    if (details->work == WORK_GRAPH && !captured)
        backlog_wait_for_room(stream);
    for (size_t i = 0; i < COUNT_OF(details->events) && details->events[i]; i++)
        event_record_begins(details->events[i]);
    if (marker_is_due)
        queue_marker(stream);
    /* An event does not hold up a programmatic dependent launch. */
    thread->submission.behind = (details->flags & SITE_OVERLAPS) && !markers_are_written()
                                    ? stream->overlap_floor
                                    : stream->marker_queued;
    if (details->waiting)
        wait_begin_for_copy(thread, call);
    if (details->work == WORK_LAUNCH || details->work == WORK_GRAPH)
        printf_launch_begins(thread);
}

/* A written marker between two programmatic dependent launches would undo their overlap. Where the
 * next launch may be one, the marker is left for the next call to queue. */
static bool next_may_overlap(struct stream *stream, const struct details *details,
                             uint32_t kernel_flags) NEEDS(stream->lock)
{
    if (details->flags & SITE_OVERLAPS)
        stream->expects_overlap = OVERLAP_MEMORY;
    else if (stream->expects_overlap)
        stream->expects_overlap--;
    return details->work == WORK_LAUNCH &&
           (stream->expects_overlap || (kernel_flags & KERNEL_TRIGGERS_EARLY));
}

static bool site_is_proven(struct thread *thread, uint32_t site)
{
    ARRAY_PAD(&thread->site_runs, (size_t)site + 1, 0);
    uint8_t *runs = &thread->site_runs.items[site];
    bool is_proven = *runs == PROVEN_AFTER;
    *runs += !is_proven;
    return is_proven;
}

/* Work that CUDA has accepted. */
struct accepted {
    struct queued_work queued;
    const struct known_kernel *kernel;
    bool prints;
    struct recent_launch *recent; /* null for other work */
};

static void describe_replay(struct accepted *accepted, struct site *site, CUgraphExec graph)
{
    struct graph_replay replay = graph_launched(graph);
    site->kernel = replay.graph;
    accepted->prints = replay.prints;
    accepted->queued.work.replay = replay.number;
    accepted->queued.weight = backlog_weight(replay.nodes);
    accepted->queued.marked_graph = replay.marked_graph;
    accepted->queued.executable = replay.executable;
    accepted->queued.may_wait_outside = replay.may_wait_outside;
}

static void describe_launch(struct accepted *accepted, struct thread *thread,
                            const struct cuda_call *call, struct site *site)
{
    const struct details *details = &call->details;
    const struct submission *submission = &thread->submission;
    bool ran_here = !submission->captured && submission->stream->context->handle == call->context;
    struct kernel_handle where = {details->handle, ran_here ? call->context : NULL};
    struct recent_launch *recent = recent_launch_like(&thread->launches, details, where, site);
    if (!recent->site) {
        recent->kernel = kernel_for(&thread->kernels, where, call->symbol);
        site->kernel = recent->kernel->id;
        site->cluster = site->cluster.x ? site->cluster : recent->kernel->cluster;
        recent->site = record_site(site, &thread->sites);
    }
    accepted->recent = recent;
    accepted->kernel = recent->kernel;
    accepted->prints = recent->kernel->flags & KERNEL_PRINTS;
    accepted->queued.work.site = recent->site;
    accepted->queued.work.grid = details->grid;
    accepted->queued.work.shared_bytes = (uint32_t)details->amount;
}

static void describe(struct accepted *accepted, struct thread *thread, const struct cuda_call *call)
{
    static const struct known_kernel NO_KERNEL;
    const struct details *details = &call->details;
    const struct submission *submission = &thread->submission;
    struct origin now = thread_origin(thread);
    *accepted = (struct accepted){{{EVENT_HEAD(EVENT_WORK, work_event), now.thread, now.time,
                                    .behind = submission->captured ? 0 : submission->behind,
                                    .stream = submission->stream->id},
                                   current_label(),
                                   (uint8_t)details->work,
                                   work_may_wait_outside(details->work),
                                   backlog_weight(0)},
                                  &NO_KERNEL};

    struct work_event *work = &accepted->queued.work;
    struct site site = work_site(details, 0, now.stack);
    site.flags |= submission->captured ? SITE_CAPTURED : 0;
    if (details->work == WORK_LAUNCH)
        describe_launch(accepted, thread, call, &site);
    else if (details->work == WORK_GRAPH)
        describe_replay(accepted, &site, details->handle);
    else if (details->work == WORK_COPY || details->work == WORK_MEMSET)
        work->transfer = transfer_of(details->direction, details->amount);
    if (!work->site)
        work->site = record_site(&site, &thread->sites);
    if ((details->work == WORK_LAUNCH || details->work == WORK_GRAPH) && !submission->captured)
        accepted->queued.repeat = count_repeat(now.stack);
    accepted->queued.ranges = thread_note_ranges(thread);
    thread->succeeded_since = now.stack;
}

static void note_what_could_renumber(const struct thread *thread, uint32_t kind)
{
    uint32_t first = first_launching_thread;
    bool is_from_another_thread =
        kind == WORK_LAUNCH && first != thread->id &&
        (first || !atomic_compare_exchange_strong(&first_launching_thread, &first, thread->id));
    if (is_from_another_thread || kind == WORK_GRAPH || kind == WORK_UNKNOWN ||
        thread->submission.captured)
        doubt_launch_numbers();
}

static void offer_to_log(struct thread *thread, const struct accepted *accepted)
{
    struct recent_launch *launch = accepted->recent;
    if (launch && launch->was_offered)
        return;
    const struct work_event *work = &accepted->queued.work;
    uint32_t key[] = {work->site, launch ? work->grid.x : 0, work->grid.y, work->grid.z,
                      work->shared_bytes};
    bool is_settled = journal_offer_to_log(&thread->logged, key, sizeof key);
    if (launch)
        launch->was_offered = is_settled;
}

RARE static void record_failure_of(const struct queued_work *queued, struct event *event)
{
    struct cause cause = {{queued->work.site}};
    if (failure_is_new(event->type, cause))
        record_occasion((struct origin){queued->work.time, queued->work.thread},
                        (struct occasion_note){queued->repeat, queued->ranges});
    record_failure(event, cause, NULL);
}

static void note_escape(const struct thread *thread, const struct queued_work *queued)
{
    uint32_t capture_stack = capture_begun_by(thread->id);
    if (capture_stack)
        record_failure_of(queued, &(struct capture_escape_event){EVENT_HEAD(EVENT_CAPTURE_ESCAPE,
                                                                            capture_escape_event),
                                                                 capture_stack, queued->work}
                                       .head);
}

static void note_if_empty(const struct accepted *accepted)
{
    if (accepted->kernel->empty_for)
        record_failure_of(
            &accepted->queued,
            &(struct empty_kernel_event){EVENT_HEAD(EVENT_EMPTY_KERNEL, empty_kernel_event),
                                         accepted->kernel->empty_for, accepted->queued.work}
                 .head);
}

/* Returns the marker to queue behind it, if any. */
static struct event_marker enqueue(struct thread *thread, const struct cuda_call *call,
                                   struct accepted *accepted)
{
    const struct details *details = &call->details;
    struct stream *stream = thread->submission.stream;
    const struct work_event *work = &accepted->queued.work;
    bool is_sparse = tracer_options.markers == MARKERS_SPARSE;
    bool is_proven =
        (is_sparse || (details->flags & SITE_OVERLAPS)) && site_is_proven(thread, work->site);
    struct event_marker claimed = {0};

    lock_take(&stream->lock);
    stream_add_work(stream, &accepted->queued,
                    details->work == WORK_LAUNCH || details->work == WORK_GRAPH);
    if (details->work == WORK_LAUNCH && work->sequence)
        arguments_keep(&stream->arguments, work->sequence, accepted->kernel, details);
    if (details->work == WORK_LAUNCH && work->behind > stream->overlap_floor)
        atomic_store_explicit(&stream->overlap_floor, work->behind, memory_order_relaxed);
    /* Dependent launches are suspects together anyway, so a busy chain needs few events. */
    bool may_skip =
        is_proven && stream->unmarked < (is_sparse ? LONGEST_SPARSE_RUN : LONGEST_CHAIN_RUN);
    bool defers_marker = markers_are_written()
                             ? next_may_overlap(stream, details, accepted->kernel->flags)
                             : may_skip;
    if (call->succeeded && !(is_sparse && may_skip)) {
        stream->marker_wanted = stream->last_sequence;
        claimed = defers_marker ? claimed : stream_claim_marker(stream);
    }
    lock_release(&stream->lock);
    return claimed;
}

/* Returns whether a sync after the work would be safe. */
static bool note_accepted(struct thread *thread, const struct cuda_call *call)
{
    struct stream *stream = thread->submission.stream;
    struct accepted accepted;
    const struct work_event *work = &accepted.queued.work;
    describe(&accepted, thread, call);
    note_what_could_renumber(thread, call->details.work);
    offer_to_log(thread, &accepted);
    if (thread->submission.captured) {
        record(&work->head);
        note_if_empty(&accepted);
        return false;
    }
    struct event_marker claimed = enqueue(thread, call, &accepted);
    if (accepted.prints)
        printf_add_printer(stream, &accepted.queued);
    if (call->details.work == WORK_LAUNCH)
        note_escape(thread, &accepted.queued);
    stream_queue_marker(stream, claimed);
    note_if_empty(&accepted);
    if (checks_are_on() && call->succeeded)
        checks_after_work(call, stream, &accepted.queued, accepted.kernel);
    return work->number && !accepted.kernel->communicates;
}

/* It has no work event, since it is over. */
static void check_blocking_copy(struct thread *thread, const struct cuda_call *call)
{
    struct accepted accepted;
    describe(&accepted, thread, call);
    checks_after_work(call, thread->submission.stream, &accepted.queued, NULL);
}

RARE static int wait_for_launch(struct stream *stream)
{
    uint64_t through = stream->last_sequence;

    /* Another thread may begin a capture at any moment, which an ordinary wait would break. */
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    int error = (int)driver.cuStreamSynchronize(stream->handle);
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    if (!error)
        stream_advance_to(stream_ref_to(stream), through);
    return error;
}

/* Under CUDA_LAUNCH_BLOCKING, a launch returns its own kernel's fault. */
static bool blocks(const struct cuda_call *call)
{
    return launches_block &&
           (call->details.work == WORK_LAUNCH || call->details.work == WORK_GRAPH);
}

/* For a call that has failed. One that waits can meet the fault of its own work. */
RARE static bool may_have_run(const struct cuda_call *call, const struct stream *stream)
{
    return error_kills_context(call->error) && !stream->context->dead &&
           (blocks(call) || call->details.waiting || call->details.work == WORK_UNKNOWN);
}

RARE static enum noticed_by how_noticed(const struct thread *thread, const struct cuda_call *call)
{
    if (blocks(call))
        return NOTICED_BY_LAUNCH_WAIT;
    const struct submission *submission = &thread->submission;
    if (submission->stream->context->dead ||
        (!call->details.waiting && call->details.work != WORK_UNKNOWN))
        return NOTICED_BY_CALL;
    read_progress_at_fault();
    return stream_furthest_marker(submission->stream, true) >= submission->behind
               ? NOTICED_BY_RUNNING_COPY
               : NOTICED_BY_CALL;
}

RARE static void note_unfollowed_work(void)
{
    static _Atomic bool noted;
    if (!atomic_exchange(&noted, true))
        record_not_traced("work was submitted by a call that the tracer could not follow", NULL);
}

static void after_submitting(struct thread *thread, const struct cuda_call *call)
{
    struct stream *stream = thread->submission.stream;
    if (!stream) {
        if (call->succeeded && call->details.work != WORK_UNKNOWN)
            note_unfollowed_work();
        return;
    }
    bool is_queued = call->succeeded ? call->details.waiting != WAITS : may_have_run(call, stream);
    bool sync_is_safe = is_queued && note_accepted(thread, call);
    if (!thread->submissions)
        printf_launch_ends(thread);
    if (checks_are_on() && call->succeeded && !is_queued)
        check_blocking_copy(thread, call);
    for (size_t i = 0; i < COUNT_OF(call->details.events) && call->details.events[i]; i++)
        event_record_ends(call->details.events[i], NULL);

    int error = call->error;
    enum noticed_by noticed_by =
        error_kills_context(error) ? how_noticed(thread, call) : NOTICED_BY_LAUNCH_WAIT;
    if (sync_is_safe && !error && tracer_options.sync_each_launch && !captures_are_active())
        error = wait_for_launch(stream);
    else if (!error && blocks(call))
        stream_query_events(stream_ref_to(stream));
    CUcontext context = stream->context->handle;
    stream->submitters--;
    thread->submission.stream = NULL;

    wait_end(thread, call->error, true);
    exit_wait_rearm();
    if (error_kills_context(error))
        fault_noticed(thread, context, error, noticed_by);
    else
        fault_complete_evidence();
}

const struct handlers SUBMIT_WORK = {before_submitting, after_submitting};

void work_note_unknown(struct thread *thread, const struct cuda_call *call)
{
    struct cuda_call unknown = *call;
    decode_unknown(call, &unknown.details);
    before_submitting(thread, &unknown);
    after_submitting(thread, &unknown);
}

static struct cuda_call part_of(const struct cuda_call *call, unsigned index)
{
    struct cuda_call part = *call;
    part.symbol = NULL;
    decode_launch_on_device(&call->details.launches[index], &part.details);
    return part;
}

static void before_submitting_on_devices(struct thread *thread, const struct cuda_call *call)
{
    thread->submissions = alloc_zeroed(call->details.launch_count * sizeof *thread->submissions);
    for (unsigned i = 0; i < call->details.launch_count; i++) {
        struct cuda_call part = part_of(call, i);
        before_submitting(thread, &part);
        thread->submissions[i] = thread->submission;
    }
}

static void after_submitting_on_devices(struct thread *thread, const struct cuda_call *call)
{
    for (unsigned i = 0; thread->submissions && i < call->details.launch_count; i++) {
        struct cuda_call part = part_of(call, i);
        thread->submission = thread->submissions[i];
        after_submitting(thread, &part);
    }
    free(thread->submissions);
    thread->submissions = NULL;
    printf_launch_ends(thread);
}

const struct handlers SUBMIT_ON_DEVICES = {before_submitting_on_devices,
                                           after_submitting_on_devices};
