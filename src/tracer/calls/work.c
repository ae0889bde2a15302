#include "tracer/calls/work.h"

#include "cuda/driver.h"
#include "trace/errors.h"
#include "tracer/calls/backlog.h"
#include "tracer/calls/decode.h"
#include "tracer/calls/syncs.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/arguments.h"
#include "tracer/model/captures.h"
#include "tracer/model/context_use.h"
#include "tracer/model/contexts.h"
#include "tracer/model/doubt.h"
#include "tracer/model/gpu_events.h"
#include "tracer/model/graphs.h"
#include "tracer/model/kernels.h"
#include "tracer/model/streams.h"
#include "tracer/model/threads.h"
#include "tracer/watch/exit.h"
#include "tracer/watch/faults.h"

#include <string.h>

enum {
    LONGEST_UNMARKED_CHAIN = 1024, /* bounds the suspects among overlapping launches */
    OVERLAP_MEMORY = 16,
    PROVEN_AFTER = 64, /* for markers=sparse */
    LONGEST_SPARSE_RUN = 16,
    PROGRESS_INTERVAL = 4096, /* bounds the work that the rules keep in memory */
};

static uint64_t last_launch_number;
static bool launches_block;
static ARRAY(uint8_t) site_runs; /* by site, up to PROVEN_AFTER */

void work_start(void)
{
    const char *blocking = getenv("CUDA_LAUNCH_BLOCKING");
    launches_block = blocking && strcmp(blocking, "1") == 0;
}

uint64_t work_next_launch_number(void)
{
    return ++last_launch_number;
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
    tracer_lock();
    const struct stream *stream = stream_find(thread, call);
    const struct context *context = context_find(stream_context_of(call));
    bool is_possible = context && !context->dead && context_has_unfinished_work(context, stream);
    tracer_unlock();
    int error = is_possible ? context_error(context->handle) : 0;
    if (error)
        fault_noticed(thread, context->handle, error, NOTICED_BY_CALL);
}

/* A new call may also change what a graph runs. */
static void note_unknown_call(const struct traced_api *api)
{
    doubt_model();
    tracer_lock();
    if (api->is_new && !recorded()->blind_spot) {
        char *reason =
            alloc_format("the program calls %s, which is newer than this launchtrace", api->name);
        record_text(EVENT_BLIND_SPOT, reason);
        free(reason);
    }
    tracer_unlock();
}

static void before_submitting(struct thread *thread, const struct cuda_call *call)
{
    const struct details *details = &call->details;
    if (details->work == WORK_UNKNOWN)
        note_unknown_call(call->api);
    if (details->waiting)
        rule_out_earlier_fault(thread, call);
    bool captured = stream_is_capturing(details->stream);
    struct stream *stream = stream_for_and_lock(thread, call);
    thread->submission = (struct submission){stream, .captured = captured};
    if (stream) {
        if (!captured) {
            stream_note_implicit_order(stream);
            stream_want_fence(stream);
        }
        stream->calls++;
        if (details->work == WORK_GRAPH && !captured)
            backlog_wait_for_room(stream);
        for (size_t i = 0; i < COUNT_OF(details->events) && details->events[i]; i++)
            event_record_begins(details->events[i]);
        bool keeps_overlap =
            (details->flags & SITE_OVERLAPS) && stream->unmarked < LONGEST_UNMARKED_CHAIN;
        if (stream->marker_queued < stream->marker_wanted && !captured && !keeps_overlap)
            marker_queue(stream);
        thread->submission.behind = stream->marker_queued;
    }
    tracer_unlock();
    if (details->waiting && stream)
        wait_begin_for_copy(thread, call);
}

/* A marker between two programmatic dependent launches would undo their overlap. Where the next
 * launch may be one, the marker is left for the next call to queue. */
static bool next_may_overlap(struct stream *stream, const struct details *details,
                             uint32_t kernel_flags)
{
    if (details->flags & SITE_OVERLAPS)
        stream->expects_overlap = OVERLAP_MEMORY;
    else if (stream->expects_overlap)
        stream->expects_overlap--;
    return details->work == WORK_LAUNCH &&
           (stream->expects_overlap || (kernel_flags & KERNEL_TRIGGERS_EARLY));
}

static bool may_go_unmarked(const struct stream *stream, uint32_t site)
{
    if (tracer_options.markers != MARKERS_SPARSE)
        return false;
    while (site_runs.count <= site)
        ARRAY_APPEND(&site_runs, 0);
    bool is_proven = site_runs.items[site] == PROVEN_AFTER;
    site_runs.items[site] += !is_proven;
    return is_proven && stream->unmarked < LONGEST_SPARSE_RUN;
}

static void enqueue(struct thread *thread, struct work_event *work, bool is_launch)
{
    struct stream *stream = thread->submission.stream;
    /* A context that has died may still accept work, which will never start. */
    work->sequence = stream->context->dead ? 0 : stream_take_sequence(stream);
    work->behind = thread->submission.behind;
    stream->unmarked++;
    if (is_launch) {
        work->number = work_next_launch_number();
        stream->last_launch = work->sequence;
        stream->launches++;
    }
    record(&work->head);
    if (++stream->unreported >= PROGRESS_INTERVAL)
        stream_advance(stream, 0);
}

static void note_escape(const struct thread *thread, const struct work_event *work)
{
    uint32_t capture_stack = capture_begun_by(thread);
    if (capture_stack)
        record(&(struct capture_escape_event){
            EVENT_HEAD(EVENT_CAPTURE_ESCAPE, capture_escape_event), capture_stack, *work}
                    .head);
}

/* Returns with the lock held, and says whether waiting for the work would be safe. */
static bool accept_and_lock(struct thread *thread, const struct cuda_call *call)
{
    static const struct known_kernel NO_KERNEL;
    const struct details *details = &call->details;
    struct stream *stream = thread->submission.stream;
    struct origin now = thread_call_and_lock(thread);
    const struct known_kernel *kernel =
        details->work == WORK_LAUNCH ? kernel_for(details->handle, call->symbol) : &NO_KERNEL;
    struct work_event work = {EVENT_HEAD(EVENT_WORK, work_event), now.thread, now.time,
                              .stream = stream->id};
    struct site site = work_site(details, kernel->id, now.stack);
    if (details->work == WORK_LAUNCH) {
        site.cluster = site.cluster.x ? site.cluster : kernel->cluster;
        work.grid = details->grid;
        work.shared_bytes = (uint32_t)details->amount;
    } else if (details->work == WORK_GRAPH) {
        site.kernel = graph_launched(details->handle, &work.replay);
    }
    site.flags |= thread->submission.captured ? SITE_CAPTURED : 0;
    work.site = record_site(&site);
    thread->succeeded_since = now.stack;
    if (thread->submission.captured) {
        record(&work.head);
        return false;
    }

    backlog_add(stream, &site);
    enqueue(thread, &work, details->work == WORK_LAUNCH || details->work == WORK_GRAPH);
    if (details->work == WORK_LAUNCH) {
        arguments_keep(work.sequence, kernel, details);
        note_escape(thread, &work);
    }
    if (!stream->context->printf.was_sought && catalog_site_prints(&recorded()->catalog, &site))
        printf_buffer_seek(stream->context);
    bool may_wait = work.number && !kernel->communicates;
    bool must_wait = next_may_overlap(stream, details, kernel->flags);
    if (call->succeeded && !may_go_unmarked(stream, work.site)) {
        stream->marker_wanted = stream->last_sequence;
        if (!must_wait)
            marker_queue(stream);
    }
    return may_wait;
}

/* Needs the lock, and lets go of it meanwhile. */
static int wait_for_launch(struct stream *stream)
{
    uint64_t through = stream->last_sequence;
    tracer_unlock();
    /* Another thread may begin a capture at any moment, which an ordinary wait would break. */
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    int error = (int)driver.cuStreamSynchronize(stream->handle);
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    tracer_lock();
    if (!error)
        stream_advance(stream, through);
    return error;
}

/* Under CUDA_LAUNCH_BLOCKING, a launch returns its own kernel's fault. */
static bool blocks(const struct cuda_call *call)
{
    return launches_block &&
           (call->details.work == WORK_LAUNCH || call->details.work == WORK_GRAPH);
}

/* For a call that has failed. One that waits can meet the fault of its own work. */
static bool may_have_run(const struct cuda_call *call, const struct stream *stream)
{
    return error_kills_context(call->error) && !stream->context->dead &&
           (blocks(call) || call->details.waiting || call->details.work == WORK_UNKNOWN);
}

static uint32_t how_noticed(const struct thread *thread, const struct cuda_call *call)
{
    if (blocks(call))
        return NOTICED_BY_LAUNCH_WAIT;
    bool had_nothing_ahead = marker_read(thread->submission.stream) >= thread->submission.behind;
    return (call->details.waiting || call->details.work == WORK_UNKNOWN) && had_nothing_ahead
               ? NOTICED_BY_RUNNING_COPY
               : NOTICED_BY_CALL;
}

static void note_unfollowed_work(void)
{
    static bool noted;
    tracer_lock();
    if (!noted)
        record_not_traced("work was submitted by a call that the tracer could not follow", NULL);
    noted = true;
    tracer_unlock();
}

static void after_submitting(struct thread *thread, const struct cuda_call *call)
{
    struct stream *stream = thread->submission.stream;
    if (!stream) {
        if (call->succeeded && call->details.work != WORK_UNKNOWN)
            note_unfollowed_work();
        return;
    }
    bool may_wait = false;
    if (call->succeeded ? call->details.waiting != WAITS : may_have_run(call, stream))
        may_wait = accept_and_lock(thread, call);
    else
        tracer_lock();
    for (size_t i = 0; i < COUNT_OF(call->details.events) && call->details.events[i]; i++)
        event_record_ends(call->details.events[i]);

    int error = call->error;
    uint32_t noticed_by = error ? how_noticed(thread, call) : NOTICED_BY_LAUNCH_WAIT;
    if (may_wait && !error && tracer_options.sync_each_launch && !captures_are_active())
        error = wait_for_launch(stream);
    CUcontext context = stream->context->handle;
    stream->calls--;
    thread->submission.stream = NULL;
    tracer_unlock();

    wait_end(thread, call->error, true);
    exit_wait_rearm();
    if (error_kills_context(error))
        fault_noticed(thread, context, error, noticed_by);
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
}

const struct handlers SUBMIT_ON_DEVICES = {before_submitting_on_devices,
                                           after_submitting_on_devices};
