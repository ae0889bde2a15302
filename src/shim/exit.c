#include "shim/exit.h"

#include "shim/capture.h"
#include "shim/contexts.h"
#include "shim/door.h"
#include "shim/driver.h"
#include "shim/faults.h"
#include "shim/recorder.h"
#include "shim/streams.h"
#include "shim/thread.h"
#include "shim/work.h"
#include "trace/errors.h"

#include <unistd.h>

enum {
    POLL_US = 200
};

static _Thread_local bool has_waited_at_exit;

static bool markers_are_written(const struct context *context)
{
    bool written = true;
    tracer_lock();
    MAP_FOR_EACH (struct stream, stream, &streams)
        if (stream->context == context && marker_read(stream) < stream->marker_queued)
            written = false;
    tracer_unlock();
    return written;
}

/* cuCtxSynchronize has no time limit, so this polls an event. Before CUDA 12.5 an event cannot
 * cover a whole context, and only the markers speak for the non-blocking streams. */
static CUresult poll_context(const struct context *context, uint64_t deadline, bool *covers_all)
{
    CUevent event;
    CUresult result = driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    if (result != CUDA_SUCCESS)
        return result;
    /* Recording on the context would invalidate a capture. An idle event still shows a fault. */
    if (!captures_are_active()) {
        result = driver.cuCtxRecordEvent(context->handle, event);
        *covers_all = result == CUDA_SUCCESS;
        if (!*covers_all && !error_kills_context((int)result))
            result = driver.cuEventRecord(event, CU_STREAM_LEGACY);
    }
    while (result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY) {
        result = driver.cuEventQuery(event);
        if (result == CUDA_SUCCESS && !*covers_all && !markers_are_written(context))
            result = CUDA_ERROR_NOT_READY;
        if (result != CUDA_ERROR_NOT_READY || recorder_time() >= deadline)
            break;
        usleep(POLL_US);
    }
    /* This returns at once, and makes the driver print what the kernels printed. */
    if (result == CUDA_SUCCESS || error_kills_context((int)result))
        driver.cuEventSynchronize(event);
    driver.cuEventDestroy(event);
    return result;
}

/* Returns false if the context is still busy at the deadline. */
static bool wait_for(struct context *context, uint64_t deadline, uint32_t witness)
{
    tracer_lock();
    uint64_t through = work_last_sequence();
    bool is_idle =
        context->dead || context->destroyed || context->last_work <= context->waited_through;
    tracer_unlock();
    struct context_visit visit;
    if (is_idle || !driver_enter_context(context->handle, &visit))
        return true;
    bool covers_all = false;
    int result = (int)poll_context(context, deadline, &covers_all);
    driver_leave_context(&visit);

    if (error_kills_context(result))
        fault_noticed(thread_self(), context->handle, result, witness);
    if (result == CUDA_SUCCESS && covers_all) {
        tracer_lock();
        MAP_FOR_EACH (struct stream, stream, &streams)
            if (stream->context == context)
                stream_advance(stream, through);
        context->waited_through = through;
        tracer_unlock();
    }
    return result != CUDA_ERROR_NOT_READY;
}

static bool wait_for_all(uint64_t deadline, uint32_t witness)
{
    bool finished = true;
    tracer_lock();
    for (size_t i = 0; i < contexts.all.count; i++) {
        struct context *context = contexts.all.items[i];
        tracer_unlock();
        finished &= wait_for(context, deadline, witness);
        tracer_lock();
    }
    streams_advance();
    tracer_unlock();
    return finished;
}

void wait_on_request(void)
{
    wait_for_all(recorder_time() + tracer_options.exit_wait, WITNESS_REQUESTED_WAIT);
}

void context_check_for_fault(struct context *context)
{
    struct context_visit visit;
    if (!driver_enter_context(context->handle, &visit))
        return;
    CUevent event;
    int result = (int)driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    if (result == CUDA_SUCCESS) {
        result = (int)driver.cuEventQuery(event);
        driver.cuEventDestroy(event);
    }
    driver_leave_context(&visit);
    if (error_kills_context(result))
        fault_noticed(thread_self(), context->handle, result, WITNESS_HANG_CHECK);
}

static void record_phase(uint32_t phase)
{
    tracer_lock();
    record(&(struct exit_wait_event){EVENT_HEAD(EVENT_EXIT_WAIT, exit_wait_event), phase,
                                     recorder_time(),
                                     phase == EXIT_WAIT_BEGINS ? 0 : printf_pending_bytes()}
                .head);
    tracer_unlock();
}

static void wait_at_exit(void *unused)
{
    (void)unused;
    /* However often the wait is armed again, all of them share one deadline. */
    static uint64_t deadline;
    if (!deadline)
        deadline = recorder_time() + tracer_options.exit_wait;
    record_phase(EXIT_WAIT_BEGINS);
    bool finished = tracer_options.exit_wait && wait_for_all(deadline, WITNESS_EXIT_WAIT);
    record_phase(finished ? EXIT_WAIT_ENDS : EXIT_WAIT_GAVE_UP);
    has_waited_at_exit = true;
}

static void on_exit_of_program(void)
{
    if (tracer_state == TRACER_TRACING)
        through_door(wait_at_exit, NULL);
}

void exit_wait_arm(void)
{
    static bool armed;
    if (!armed)
        armed = atexit(on_exit_of_program) == 0;
}

void exit_wait_rearm(void)
{
    if (has_waited_at_exit)
        has_waited_at_exit = atexit(on_exit_of_program) != 0;
}
