#include "tracer/calls/syncs.h"

#include "tracer/calls/handlers.h"
#include "tracer/checks/checks.h"
#include "tracer/journal/journal.h"
#include "tracer/model/doubt.h"
#include "tracer/model/gpu_events.h"
#include "tracer/model/printf_buffer.h"
#include "tracer/model/stream_table.h"

#include <stdatomic.h>

static bool is_in_scope(const struct wait *wait, const struct stream *stream)
{
    /* An unknown call may have used a stream of another context. */
    if (stream->handle == ANY_STREAM && contexts_are_several() && !wait->is_last)
        return false;
    return stream->context == wait->context && (!wait->green || stream->green == wait->green) &&
           (wait->scope == WAIT_CONTEXT || stream_orders_with_default(stream));
}

/* Each launch counts towards the first sync that waits for it. */
static void count_launches(struct wait *wait, struct stream *stream, uint64_t through)
    NEEDS(stream->lock)
{
    through = through < stream->launches ? through : stream->launches;
    if (through > stream->launches_counted) {
        wait->launches += through - stream->launches_counted;
        stream->launches_counted = through;
    }
}

/* Only the markers can show that an uncertain wait has covered them. */
static void count_if_covered(struct wait *wait, struct stream *stream, uint64_t through)
    NEEDS(stream->lock)
{
    if (wait->is_certain ||
        (stream->last_launch <= stream->finished && stream->last_launch <= wait->through))
        count_launches(wait, stream, through);
}

static bool count_in_scope(struct stream *stream, void *wait) NEEDS(stream->lock)
{
    if (is_in_scope(wait, stream))
        count_if_covered(wait, stream, UINT64_MAX);
    return false;
}

/* `through` is the count of launches that a wait for one stream covers. */
static void count_covered(struct wait *wait, uint64_t through)
{
    struct stream *stream = wait->stream.stream;
    if (wait->scope != WAIT_STREAM) {
        streams_visit(UNCOUNTED_STREAMS, count_in_scope, wait);
    } else if (stream) {
        lock_take(&stream->lock);
        if (stream->id == wait->stream.id)
            count_if_covered(wait, stream, through);
        lock_release(&stream->lock);
    }
}

static void begin(struct thread *thread, struct wait wait)
{
    wait.through = journal_last_sequence();
    if (wait.is_certain)
        count_covered(&wait, UINT64_MAX);
    if (wait.is_certain && wait.scope == WAIT_CONTEXT && wait.context && !wait.green)
        wait.launches += atomic_exchange(&wait.context->orphaned_launches, 0);
    wait.start = journal_time();
    thread->wait = wait;
}

void wait_begin_for_teardown(struct thread *thread, struct context *context)
{
    begin(thread, (struct wait){WAIT_CONTEXT, true, context, .is_last = true});
}

void wait_begin_for_copy(struct thread *thread, const struct cuda_call *call)
{
    struct stream *stream = thread->submission.stream;
    begin(thread,
          (struct wait){stream->kind == STREAM_DEFAULT ? WAIT_BLOCKING_STREAMS : WAIT_STREAM,
                        call->details.waiting == WAITS, stream->context, stream_ref_to(stream)});
    if (call->details.waiting == WAITS)
        thread->wait.transfer = transfer_of(call->details.direction, call->details.amount);
}

void wait_begin_perhaps(struct thread *thread, const struct cuda_call *call)
{
    begin(thread, (struct wait){WAIT_CONTEXT, false, context_find(call->context)});
}

/* Events need no query then. One can only be recorded on a stream of its own context, so that is
 * not a matter of the tracer's belief. */
static bool covers_every_event(const struct wait *wait)
{
    return wait->through && wait->scope == WAIT_CONTEXT && !wait->green && !wait->is_last &&
           !markers_are_written() && !model_is_doubted();
}

static bool advance_in_scope(struct stream *stream, void *data) NEEDS(stream->lock)
{
    const struct wait *wait = data;
    if (stream->context == wait->context && stream->marker_queued <= wait->through &&
        covers_every_event(wait))
        stream_note_reached(stream, stream->marker_queued);
    return stream->context == wait->context &&
           stream_advance(stream, is_in_scope(wait, stream) ? wait->through : 0);
}

static void note_progress(struct wait *wait, bool succeeded)
{
    struct wait proof = *wait;
    proof.through = succeeded && wait->is_certain ? wait->through : 0;
    if (wait->scope == WAIT_STREAM) {
        stream_advance_to(wait->stream, proof.through);
        /* It has often waited for other streams too, which their markers show. */
        streams_advance_while_fruitful();
    } else if (wait->context) {
        if (!covers_every_event(&proof))
            streams_query_events(wait->context);
        streams_visit(BUSY_STREAMS, advance_in_scope, &proof);
    }
    if (!wait->is_certain)
        count_covered(wait, UINT64_MAX);
}

void wait_end(struct thread *thread, int error, bool always_record)
{
    if (!thread->wait.scope)
        return;
    struct wait wait = thread->wait;
    thread->wait.scope = WAIT_NONE;
    uint64_t waited = journal_time() - wait.start;
    note_progress(&wait, error == 0);
    if (checks_are_on() && !error)
        checks_after_wait(wait.scope == WAIT_CONTEXT ? (struct stream_ref){0} : wait.stream);
    if (!always_record && !wait.launches)
        return;
    struct origin origin = thread_origin(thread);
    origin.time = wait.start;
    struct copy_sync_event event = {{EVENT_HEAD(EVENT_SYNC, sync_event), error, origin, waited,
                                     wait.launches, wait.context ? wait.context->id : 0,
                                     wait.stream.id, journal_count_sync()},
                                    wait.transfer};
    if (transfer_bytes(wait.transfer))
        event.sync.head.words = sizeof event / EVENT_WORD;
    record(&event.sync.head);
    uint32_t key[] = {origin.stack, (uint32_t)error, wait.transfer.bytes_low};
    journal_offer_to_log(&thread->logged, key, sizeof key);
    printf_forget_finished_printers();
}

/* What is done after the wait would leave the GPU idle meanwhile. */
static void work_ahead(struct thread *thread)
{
    thread_origin(thread);
    journal_expect_wait();
}

static void before_context_sync(struct thread *thread, const struct cuda_call *call)
{
    work_ahead(thread);
    CUcontext named = call->details.handle, around = named ? context_around(named) : call->context;
    CUcontext green = !named ? call->green : named != around ? named : NULL;
    begin(thread, (struct wait){WAIT_CONTEXT, true, context_find(around), .green = green});
}

static void before_stream_sync(struct thread *thread, const struct cuda_call *call)
{
    work_ahead(thread);
    struct stream *stream = stream_find(thread, call);
    struct context *context =
        stream ? stream->context : context_find(stream_context_of(thread, call));
    begin(thread, (struct wait){WAIT_STREAM, true, context, stream_ref_to(stream)});
}

static void before_event_sync(struct thread *thread, const struct cuda_call *call)
{
    work_ahead(thread);
    struct stream_point point = thread->event_point = event_point(call->details.handle);

    /* Only the markers can tell what an event without a place has waited for. */
    if (!point.version) {
        wait_begin_perhaps(thread, call);
        return;
    }
    thread->wait = (struct wait){WAIT_STREAM,  true,           point.context,
                                 point.stream, point.sequence, .start = journal_time()};
    count_covered(&thread->wait, point.launches);
}

static void after_sync(struct thread *thread, const struct cuda_call *call)
{
    wait_end(thread, call->error, true);
}

static void after_event_sync(struct thread *thread, const struct cuda_call *call)
{
    if (!event_is_still_at(call->details.handle, &thread->event_point))
        thread->wait.through = thread->wait.is_certain ? 0 : thread->wait.through;
    after_sync(thread, call);
}

const struct handlers SYNC_CONTEXT = {before_context_sync, after_sync};
const struct handlers SYNC_STREAM = {before_stream_sync, after_sync};
const struct handlers SYNC_EVENT = {before_event_sync, after_event_sync};
