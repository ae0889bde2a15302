/* The calls that create, destroy and capture streams. */
#include "cuda/driver.h"
#include "tracer/calls/handlers.h"
#include "tracer/calls/work.h"
#include "tracer/checks/allocators.h"
#include "tracer/checks/checks.h"
#include "tracer/model/captures.h"
#include "tracer/model/stream_table.h"

static void before_destroying(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    if (stream_destroyed(call->details.stream))
        captures_stream_destroyed(call->details.stream);
}

static void after_creating(struct thread *thread, const struct cuda_call *call)
{
    if (!call->succeeded)
        return;
    before_destroying(thread, call);
    CUcontext green = call->green;
    if (call->details.green && driver.cuCtxFromGreenCtx(&green, call->details.green))
        return;
    stream_created(call->details.stream,
                   call->details.green ? context_around(green) : call->context, green,
                   !green && !(call->details.flags & CU_STREAM_NON_BLOCKING));
}

const struct handlers CREATE_STREAM = {.exit = after_creating};
const struct handlers DESTROY_STREAM = {.enter = before_destroying};

/* The stream is defined now, since a context's set-up must not happen during the capture. */
static void begin_capture(struct thread *thread, const struct cuda_call *call, bool is_foreign)
{
    uint32_t stack = thread_origin(thread).stack;
    const struct stream *stream = stream_for(thread, call);
    if (checks_are_on())
        allocators_see_capture();
    capture_begins((struct capture){.origin = call->details.stream,
                                    .context = stream ? stream->context->handle : NULL,
                                    .green = stream ? stream->green : NULL,
                                    .thread = thread->id,
                                    .stack = stack,
                                    .is_foreign = is_foreign});
}

static void before_capture(struct thread *thread, const struct cuda_call *call)
{
    begin_capture(thread, call, false);
}

static void before_foreign_capture(struct thread *thread, const struct cuda_call *call)
{
    begin_capture(thread, call, true);
}

static void after_beginning(struct thread *thread, const struct cuda_call *call)
{
    capture_has_begun(thread->id, call->succeeded);
}

/* Some errors end the capture, and others leave it going. */
static void after_ending(struct thread *thread, const struct cuda_call *call)
{
    if (call->succeeded || !stream_is_capturing(call->details.stream))
        capture_ended(thread->id, call->details.stream, call->succeeded);
}

/* The graphics API runs the commands whenever it likes. */
static void after_ending_foreign(struct thread *thread, const struct cuda_call *call)
{
    capture_ended(thread->id, call->details.stream, false);
    if (call->succeeded)
        work_note_unknown(thread, call);
}

const struct handlers BEGIN_CAPTURE = {before_capture, after_beginning};
const struct handlers END_CAPTURE = {.exit = after_ending};
const struct handlers BEGIN_FOREIGN_CAPTURE = {before_foreign_capture, after_beginning};
const struct handlers END_FOREIGN_CAPTURE = {.exit = after_ending_foreign};
