/* libcuda.so.1: streams, events and capture. */
#include "gpu.h"

#include <stdio.h>
#include <unistd.h>

enum {
    NUMBERED_STREAMS = 1 << 14
};

static const struct work NOTHING = {CU_GRAPH_NODE_TYPE_EMPTY}, EVENT = {CU_GRAPH_NODE_TYPE_EMPTY};

static LIST(struct capture *) captures;
static _Thread_local CUstreamCaptureMode capture_mode;

static CUstream new_stream(CUcontext context, bool is_blocking)
{
    static unsigned created;
    CUstream stream = kept(sizeof *stream);
    *stream = (struct CUstream_st){context, is_blocking, created++};
    return PUSH((context->parent ? context->parent : context)->streams, stream);
}

/* The runtime's numbered streams come into being as they are used. */
CUstream stream_of(CUstream handle)
{
    static CUstream numbered[NUMBERED_STREAMS];
    static _Thread_local CUstream per_thread[8];
    CUcontext context = current_context();
    CUstream *place = &context->legacy;
    if ((uintptr_t)handle >= NUMBERED_STREAMS)
        return handle;
    if (handle == CU_STREAM_PER_THREAD)
        for (place = per_thread; *place && (*place)->context != context;)
            place++;
    else if (handle > CU_STREAM_PER_THREAD)
        place = &numbered[(uintptr_t)handle];
    if (!*place)
        *place = new_stream(context, handle == CU_STREAM_PER_THREAD);
    return *place;
}

static struct capture *capture_of(CUstream stream)
{
    return stream->capture && !stream->capture->is_over ? stream->capture : NULL;
}

CUresult check_captures(CUcontext context)
{
    CUresult result = CUDA_SUCCESS;
    EACH(capture, captures)
    {
        bool forbids = context ? (*capture)->origin->context == context
                               : capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
        if (!(*capture)->is_over && !(*capture)->is_foreign && forbids) {
            (*capture)->is_invalid = true;
            result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
        }
    }
    return result;
}

void end_captures_in(CUcontext context)
{
    EACH(capture, captures)
    (*capture)->is_over |= (*capture)->origin->context == context;
}

ticket enqueue(CUstream stream, const struct work *work, tickets after)
{
    CUcontext context = stream->context, outer = context->parent ? context->parent : context;
    ticket earlier[] = {work->overlaps ? 0 : stream->last, context->barrier, outer->barrier,
                        stream->is_blocking && context->legacy ? context->legacy->last : 0};
    for (size_t i = 0; i < sizeof earlier / sizeof *earlier; i++)
        if (!gpu_has_finished(earlier[i]))
            PUSH(after, earlier[i]);
    for (size_t i = 0; stream == context->legacy && i < outer->streams.count; i++) {
        CUstream other = outer->streams.items[i];
        if (other->is_blocking && other->context == context)
            PUSH(after, other->last);
    }
    /* An event takes no place in any queue. */
    if (work == &EVENT)
        return stream->last = gpu_queue(work, after, NULL);
    stream->last = stream->last_work = gpu_queue(work, after, stream);
    stream->last_type = work->type;
    return stream->last;
}

CUresult submit(CUstream handle, struct work work)
{
    CUstream stream = stream_of(handle);
    struct capture *capture = capture_of(stream);
    if (gpu_noticed_fault)
        return (CUresult)gpu_noticed_fault;
    if (capture) {
        work.overlaps = false;
        CUgraphNode node =
            add_node(capture->graph, &work, stream->tails.items, stream->tails.count);
        stream->tails.count = 0;
        PUSH(stream->tails, node);
        return CUDA_SUCCESS;
    }
    gpu_wait_for_room(stream);
    work.overlaps &= stream->last_type == CU_GRAPH_NODE_TYPE_KERNEL;
    ticket queued = enqueue(stream, &work, (tickets){0});
    if (work.event)
        work.event->last = queued;
    return CUDA_SUCCESS;
}

CUresult submit_and_wait(struct work work)
{
    CUresult error = submit(NULL, work);
    return error ? error : gpu_wait(stream_of(NULL)->last);
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    DRIVER(cuStreamCreate, SET(phStream, new_stream(current_context(), !Flags)), phStream, Flags);
}

CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned flags, int priority)
{
    return cuStreamCreate(phStream, flags);
}

CUresult cuGreenCtxStreamCreate(CUstream *phStream, CUgreenCtx greenCtx, unsigned flags,
                                int priority)
{
    DRIVER(cuGreenCtxStreamCreate, SET(phStream, new_stream((CUcontext)greenCtx, false)), phStream,
           greenCtx, flags);
}

static CUresult destroy_stream(CUstream stream)
{
    if (capture_of(stream) && stream->capture->origin == stream)
        stream->capture->is_over = true;
    event_memory_stream_destroyed(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream)
{
    DRIVER(cuStreamDestroy_v2, destroy_stream(hStream), hStream);
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx)
{
    return LOCKED(SET(pctx, stream_of(hStream)->context));
}

static CUresult query(ticket work)
{
    return gpu_fault                ? (CUresult)gpu_fault
           : gpu_has_finished(work) ? CUDA_SUCCESS
                                    : CUDA_ERROR_NOT_READY;
}

static CUresult ask_stream(CUstream stream, CUresult (*ask)(ticket))
{
    return capture_of(stream) ? check_captures(stream->context) : ask(stream->last);
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    DRIVER(cuStreamSynchronize, ask_stream(stream_of(hStream), gpu_wait), hStream);
}

CUresult cuStreamQuery(CUstream hStream)
{
    DRIVER(cuStreamQuery, ask_stream(stream_of(hStream), query), hStream);
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData)
{
    struct work work = {CU_GRAPH_NODE_TYPE_HOST, .host_function = fn, .host_data = userData};
    DRIVER(cuLaunchHostFunc, submit(hStream, work), hStream, fn, userData);
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned flags)
{
    struct work work = {CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, .target = addr, .value = value};
    DRIVER(cuStreamWriteValue32_v2,
           standin_has("no-writes") ? CUDA_ERROR_NOT_SUPPORTED : submit(stream, work), stream, addr,
           value);
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned flags)
{
    struct work work = {CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, .target = addr, .value = value,
                        .waits_for_value = true};
    DRIVER(cuStreamWaitValue32_v2, submit(stream, work), stream, addr, value);
}

/* The semaphore is a word of pinned memory. A value of 0 stands for a failed device. */
CUresult cuWaitExternalSemaphoresAsync(const CUexternalSemaphore *extSemArray,
                                       const CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS *paramsArray,
                                       unsigned numExtSems, CUstream stream)
{
    struct work work = {CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT, .target = (CUdeviceptr)*extSemArray,
                        .value = (uint32_t)paramsArray->params.fence.value,
                        .waits_for_value = true};
    DRIVER(cuWaitExternalSemaphoresAsync,
           work.value ? submit(stream, work) : CUDA_ERROR_EXTERNAL_DEVICE, extSemArray, paramsArray,
           numExtSems, stream);
}

/* ---- Events ---- */

static CUevent new_event(void)
{
    CUevent event = kept(sizeof *event);
    event_memory_begin(event, current_context());
    event->context = current_context();
    event->life = event->context ? event->context->life : 0;
    return event;
}

/* The real driver has freed it by then. */
static CUevent living(CUevent event)
{
    if (event->context && (!event->context->is_alive || event->life != event->context->life))
        abort();
    return event;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    DRIVER(cuEventCreate,
           gpu_noticed_fault ? (CUresult)gpu_noticed_fault : SET(phEvent, new_event()), phEvent);
}

CUresult cuEventDestroy(CUevent hEvent)
{
    DRIVER(cuEventDestroy_v2, CUDA_SUCCESS, hEvent);
}

static CUresult record(CUevent event, CUstream handle, unsigned flags)
{
    CUstream stream = stream_of(handle);
    living(event)->capture = flags ? NULL : capture_of(stream);
    if (!capture_of(stream)) {
        if (gpu_noticed_fault)
            return (CUresult)gpu_noticed_fault;
        event->last = enqueue(stream, &EVENT, (tickets){0});
        event_memory_record(event, stream);
        return CUDA_SUCCESS;
    }
    if (flags)
        return submit(handle, (struct work){CU_GRAPH_NODE_TYPE_EVENT_RECORD, .event = event});
    event->tails.count = 0;
    EACH(tail, stream->tails)
    PUSH(event->tails, *tail);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    DRIVER(cuEventRecord,
           standin_has("no-events") ? CUDA_ERROR_NOT_SUPPORTED : record(hEvent, hStream, 0), hEvent,
           hStream);
}

CUresult cuEventRecordWithFlags(CUevent hEvent, CUstream hStream, unsigned flags)
{
    DRIVER(cuEventRecordWithFlags, record(hEvent, hStream, flags), hEvent, hStream, flags);
}

static CUresult wait_for_event(CUstream stream, CUevent event)
{
    tickets after = {0};
    if (!event->capture) {
        PUSH(after, event->last);
        struct CUstream_st before = *stream;
        enqueue(stream, &NOTHING, after);
        /* At worst, a dependent launch overlaps what it has waited for too. */
        stream->last_work = before.last_work;
        stream->last_type = before.last_type;
        return (CUresult)gpu_noticed_fault;
    }
    if (!capture_of(stream))
        stream->tails.count = 0;
    stream->capture = event->capture;
    EACH(tail, event->tails)
    PUSH(stream->tails, *tail);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    DRIVER(cuStreamWaitEvent, wait_for_event(stream_of(hStream), hEvent), hStream, hEvent, Flags);
}

static CUresult query_event(CUevent event)
{
    CUresult result = check_captures(NULL);
    result = result ? result : gpu_current_error();
    result = result ? result : query(living(event)->last);
    if (!result)
        event_memory_forget(event);
    return result;
}

CUresult cuEventQuery(CUevent hEvent)
{
    DRIVER(cuEventQuery, query_event(hEvent), hEvent);
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    DRIVER(cuEventSynchronize, gpu_wait(hEvent->last), hEvent);
}

static CUresult record_context(CUcontext context, CUevent event)
{
    CUresult error =
        standin_has("no-context-events") ? CUDA_ERROR_NOT_SUPPORTED : check_captures(context);
    return error ? error : SET(&event->last, all_work_of(context));
}

CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent)
{
    DRIVER(cuCtxRecordEvent, record_context(hCtx, hEvent), hCtx, hEvent);
}

CUresult cuGreenCtxRecordEvent(CUgreenCtx hCtx, CUevent hEvent)
{
    DRIVER(cuGreenCtxRecordEvent, record_context((CUcontext)hCtx, hEvent), hCtx, hEvent);
}

static CUresult hold_context(CUcontext context, CUevent event)
{
    tickets after = {0};
    PUSH(after, event->last);
    PUSH(after, context->barrier);
    return SET(&context->barrier, gpu_queue(&NOTHING, after, NULL));
}

CUresult cuCtxWaitEvent(CUcontext hCtx, CUevent hEvent)
{
    DRIVER(cuCtxWaitEvent, hold_context(hCtx, hEvent), hCtx, hEvent);
}

CUresult cuGreenCtxWaitEvent(CUgreenCtx hCtx, CUevent hEvent)
{
    DRIVER(cuGreenCtxWaitEvent, hold_context((CUcontext)hCtx, hEvent), hCtx, hEvent);
}

/* The other process is imagined: it has recorded the event behind a spinner of that many
 * milliseconds. */
static CUevent event_of_other_process(unsigned milliseconds)
{
    static struct CUfunc_st spinner = {"spinner"};
    CUevent event = kept(sizeof *event);
    event->last =
        gpu_queue(&(struct work){.function = &spinner, .grid = milliseconds}, (tickets){0}, NULL);
    return event;
}

CUresult cuIpcOpenEventHandle(CUevent *phEvent, CUipcEventHandle handle)
{
    unsigned milliseconds;
    memcpy(&milliseconds, &handle, sizeof milliseconds);
    DRIVER(cuIpcOpenEventHandle, SET(phEvent, event_of_other_process(milliseconds)), phEvent);
}

CUresult cuIpcGetEventHandle(CUipcEventHandle *pHandle, CUevent event)
{
    DRIVER(cuIpcGetEventHandle, CUDA_SUCCESS, pHandle, event);
}

/* ---- Capture ---- */

static CUresult begin_capture(CUstream stream, CUgraph graph, bool is_foreign)
{
    if (capture_of(stream))
        return CUDA_ERROR_ILLEGAL_STATE;
    stream->capture = PUSH(captures, kept(sizeof(struct capture)));
    *stream->capture =
        (struct capture){graph ? graph : kept(sizeof *graph), stream, .is_foreign = is_foreign};
    stream->tails.count = 0;
    return CUDA_SUCCESS;
}

static CUresult end_capture(CUstream stream, CUgraph *graph)
{
    struct capture *capture = capture_of(stream);
    if (!capture || capture->origin != stream)
        return CUDA_ERROR_ILLEGAL_STATE;
    capture->is_over = true;
    if (graph)
        *graph = capture->is_invalid ? NULL : capture->graph;
    return capture->is_invalid ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    DRIVER(cuStreamBeginCapture_v2, begin_capture(stream_of(hStream), NULL, false), hStream, mode);
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    DRIVER(cuStreamEndCapture, end_capture(stream_of(hStream), phGraph), hStream, phGraph);
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    if (standin_has("tells-of-questions"))
        dprintf(STDOUT_FILENO, "asked about a capture\n");
    struct capture *capture;
    return LOCKED(
        SET(captureStatus, (capture = capture_of(stream_of(hStream))) && !capture->is_foreign));
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode before = capture_mode;
    capture_mode = *mode;
    return SET(mode, before);
}

/* ---- Calls of later releases, cut down to their streams ---- */

#define LATER_CALL(name, id, result)                                                               \
    CUresult name(CUstream stream, CUevent event);                                                 \
    CUresult name(CUstream stream, CUevent event)                                                  \
    {                                                                                              \
        TRACED(CUPTI_CB_DOMAIN_DRIVER_API, id, NULL, &stream, LOCKED(result));                     \
    }

static struct CUfunc_st faulty = {"faulty"};

LATER_CALL(standin_recapture, ID_RECAPTURE, begin_capture(stream, NULL, false))
LATER_CALL(standin_begin_cig, ID_BEGIN_CIG, begin_capture(stream, NULL, true))
LATER_CALL(standin_end_cig, ID_END_CIG, end_capture(stream, NULL))
LATER_CALL(standin_future_capture, ID_FUTURE_CALL, begin_capture(stream, NULL, false))
LATER_CALL(standin_future_record, ID_FUTURE_CALL, record(event, stream, 0))
LATER_CALL(standin_future_fault, ID_FUTURE_CALL, submit(stream, (struct work){.function = &faulty}))

/* ---- What a real GPU may do by itself ---- */

#define HAPPENING(name, result)                                                                    \
    CUresult name(CUstream stream, CUevent event);                                                 \
    CUresult name(CUstream stream, CUevent event)                                                  \
    {                                                                                              \
        (void)stream, (void)event;                                                                 \
        return LOCKED(result);                                                                     \
    }

HAPPENING(standin_confine_fault, gpu_confine_fault())
HAPPENING(standin_print_assert_again, gpu_print_assert_again())
