#include "tracer/watch/own_waits.h"

#include "cuda/driver.h"
#include "trace/errors.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/captures.h"
#include "tracer/model/context_use.h"
#include "tracer/model/stream_table.h"
#include "tracer/watch/faults.h"
#include "tracer/watch/watcher.h"

#include <unistd.h>

enum {
    POLL_US = 200,
    LEAST_WAIT_NS = 500000000
};

enum coverage {
    COVERS_NOTHING,
    COVERS_BLOCKING_STREAMS,
    COVERS_CONTEXT
};

struct polling {
    CUcontext handle;
    const struct context *context; /* null if it has had no work */
    uint64_t through, deadline;
    enum coverage coverage;
    bool others_are_busy;
    ARRAY(struct stream *) to_query;
};

static bool is_covered(const struct polling *polling, const struct stream *stream)
{
    return polling->coverage == COVERS_CONTEXT ||
           (polling->coverage == COVERS_BLOCKING_STREAMS && stream_orders_with_default(stream));
}

/* Work without a marker behind it needs a query, which would break a capture. */
static bool look_at_uncovered(struct stream *stream, void *data) NEEDS(stream->lock)
{
    struct polling *polling = data;
    if (stream->context->handle != polling->handle || stream->context->destroyed ||
        is_covered(polling, stream))
        return false;
    stream_read_marker(stream);
    if (stream_may_await_marker(stream)) {
        polling->others_are_busy |= stream->marker_seen < polling->through;
    } else if (stream_has_unfinished_work(stream) && stream->marker_seen < stream->last_sequence &&
               !stream->is_gone && stream->kind == STREAM_NON_BLOCKING && !stream->green &&
               polling->coverage != COVERS_NOTHING) {
        ARRAY_APPEND(&polling->to_query, stream);
        stream->queries++;
    }
    return false;
}

static bool query_finds_busy(struct stream *stream)
{
    uint64_t through = stream->last_sequence;
    CUresult result = driver.cuStreamQuery(stream->handle);
    lock_take(&stream->lock);
    stream_advance(stream, result == CUDA_SUCCESS ? through : 0);
    stream->queries--;
    lock_release(&stream->lock);
    return result == CUDA_ERROR_NOT_READY;
}

static bool others_are_busy(struct polling *polling)
{
    polling->others_are_busy = false;
    if (polling->context)
        streams_query_events(polling->context);
    streams_visit(BUSY_STREAMS, look_at_uncovered, polling);
    FOR_EACH (stream, &polling->to_query)
        polling->others_are_busy |= query_finds_busy(*stream);
    ARRAY_FREE(&polling->to_query);
    return polling->others_are_busy;
}

/* Before CUDA 12.5 an event cannot cover a whole context, and recording one would invalidate a
 * capture. An idle event still shows a fault. */
static CUresult record_event(struct polling *polling, CUevent event)
{
    if (context_is_capturing(polling->handle))
        return CUDA_SUCCESS;
    CUresult result = driver.cuCtxRecordEvent(polling->handle, event);
    polling->coverage = result == CUDA_SUCCESS ? COVERS_CONTEXT : COVERS_BLOCKING_STREAMS;
    return result == CUDA_SUCCESS || error_kills_context((int)result)
               ? result
               : driver.cuEventRecord(event, CU_STREAM_LEGACY);
}

/* cuCtxSynchronize has no time limit, so this polls an event. */
static CUresult poll_context(struct polling *polling)
{
    CUevent event;
    CUresult result = driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    if (result != CUDA_SUCCESS)
        return result;
    result = record_event(polling, event);
    while (result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY) {
        result = driver.cuEventQuery(event);
        if (result == CUDA_SUCCESS && others_are_busy(polling))
            result = CUDA_ERROR_NOT_READY;
        if (result != CUDA_ERROR_NOT_READY || journal_time() >= polling->deadline)
            break;
        watcher_keep_watch();
        usleep(POLL_US);
    }
    /* This returns at once, and makes the driver print what the kernels printed. */
    if (result == CUDA_SUCCESS || error_kills_context((int)result))
        result = driver.cuEventSynchronize(event);
    driver.cuEventDestroy(event);
    return result;
}

static bool advance_covered(struct stream *stream, void *data) NEEDS(stream->lock)
{
    const struct polling *polling = data;
    return stream->context->handle == polling->handle && !stream->context->destroyed &&
           stream_advance(stream, is_covered(polling, stream) ? polling->through : 0);
}

bool wait_for_context(CUcontext handle, uint64_t deadline, uint32_t noticed_by)
{
    const struct context *context = context_find(handle);
    struct polling polling = {handle, context, journal_last_sequence(), deadline};
    bool had_unfinished = context && context_has_unfinished_work(context, NULL);
    struct context_use use;
    if (fault_was_recorded(context) || !context_enter(&use, handle))
        return true;
    /* An idle context needs a moment to answer, even when the time is up. */
    if (!had_unfinished && polling.deadline < journal_time() + LEAST_WAIT_NS)
        polling.deadline = journal_time() + LEAST_WAIT_NS;
    int result = (int)poll_context(&polling);
    context_leave(&use);

    if (error_kills_context(result))
        fault_noticed(thread_self(), handle, result, noticed_by);
    if (result != CUDA_SUCCESS)
        polling.coverage = COVERS_NOTHING;
    if (context)
        streams_query_events(context);
    streams_visit(BUSY_STREAMS, advance_covered, &polling);
    if (result == CUDA_ERROR_NOT_READY && !had_unfinished && noticed_by == NOTICED_BY_EXIT_WAIT)
        record_not_traced("the GPU was still busy at exit, with work that the tracer did not see",
                          "wait for it in the program, or raise exit-wait-s");
    return result != CUDA_ERROR_NOT_READY;
}

bool wait_for_all_contexts(uint64_t deadline, uint32_t noticed_by)
{
    bool finished = true;
    CUcontext handle;
    for (size_t i = 0; (handle = context_uses_context_at(i)); i++)
        finished &= wait_for_context(handle, deadline, noticed_by);
    streams_advance();
    return finished;
}
