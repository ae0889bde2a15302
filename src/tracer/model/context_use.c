#include "tracer/model/context_use.h"

#include "base/map.h"
#include "cuda/driver.h"
#include "trace/errors.h"

#include <unistd.h>

enum {
    STEP_US = 100
};

struct host {
    CUcontext context;
    int visitors, suspensions;
};

static struct map hosts; /* CUcontext -> struct host */

void context_uses_allow(CUcontext context)
{
    tracer_lock();
    MAP_INSERT(&hosts, context, struct host)->context = context;
    tracer_unlock();
}

void context_uses_forget(CUcontext context)
{
    tracer_lock();
    struct host *host = MAP_FIND(&hosts, context);
    if (host)
        map_remove(&hosts, host);
    tracer_unlock();
}

CUcontext context_uses_context_at(size_t index)
{
    tracer_lock();
    const struct host *host = map_first(&hosts);
    for (; host && index; index--)
        host = map_next(host);
    CUcontext context = host ? host->context : NULL;
    tracer_unlock();
    return context;
}

void context_uses_suspend(CUcontext context)
{
    tracer_lock();
    struct host *host = MAP_FIND(&hosts, context);
    if (host)
        host->suspensions++;
    while ((host = MAP_FIND(&hosts, context)) && host->visitors > 0) {
        tracer_unlock();
        usleep(STEP_US);
        tracer_lock();
    }
    tracer_unlock();
}

void context_uses_resume(CUcontext context)
{
    tracer_lock();
    struct host *host = MAP_FIND(&hosts, context);
    if (host && host->suspensions)
        host->suspensions--;
    tracer_unlock();
}

static bool count_visitor(CUcontext context, int change, bool is_known_alive)
{
    tracer_lock();
    struct host *host = MAP_FIND(&hosts, context);
    bool counts = host && (change < 0 ? host->visitors > 0 : is_known_alive || !host->suspensions);
    if (counts)
        host->visitors += change;
    tracer_unlock();
    return counts;
}

static void restore_thread(struct undo *undo)
{
    struct context_use *use = (struct context_use *)undo;
    CUcontext left;
    driver.cuThreadExchangeStreamCaptureMode(&use->mode);
    driver.cuCtxPopCurrent(&left);
}

static bool begin(struct context_use *use, CUcontext context, bool is_known_alive)
{
    if (!count_visitor(context, 1, is_known_alive))
        return false;
    if (driver.cuCtxPushCurrent(context) != CUDA_SUCCESS) {
        count_visitor(context, -1, true);
        return false;
    }
    *use = (struct context_use){{restore_thread}, context, CU_STREAM_CAPTURE_MODE_RELAXED};
    driver.cuThreadExchangeStreamCaptureMode(&use->mode);
    guard_remember(&use->undo);
    return true;
}

bool context_enter(struct context_use *use, CUcontext context)
{
    return begin(use, context, false);
}

bool context_enter_for_call(struct context_use *use, CUcontext context)
{
    context_uses_allow(context);
    return begin(use, context, true);
}

void context_leave(struct context_use *use)
{
    guard_undo();
    count_visitor(use->context, -1, true);
}

int context_error(CUcontext context)
{
    struct context_use use;
    if (!context_enter(&use, context))
        return 0;
    CUevent event;
    int result = (int)driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    if (result == CUDA_SUCCESS) {
        result = (int)driver.cuEventQuery(event);
        driver.cuEventDestroy(event);
    }
    context_leave(&use);
    return error_kills_context(result) ? result : 0;
}
