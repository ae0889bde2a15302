#include "shim/visit.h"

#include "base/map.h"
#include "shim/driver.h"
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

void visits_allow(CUcontext context)
{
    tracer_lock();
    MAP_INSERT(&hosts, context, struct host)->context = context;
    tracer_unlock();
}

void visits_forget(CUcontext context)
{
    tracer_lock();
    struct host *host = MAP_FIND(&hosts, context);
    if (host)
        map_remove(&hosts, host);
    tracer_unlock();
}

CUcontext visits_context_at(size_t index)
{
    tracer_lock();
    const struct host *host = map_first(&hosts);
    for (; host && index; index--)
        host = map_next(host);
    CUcontext context = host ? host->context : NULL;
    tracer_unlock();
    return context;
}

void visits_suspend(CUcontext context)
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

void visits_resume(CUcontext context)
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
    struct visit *visit = (struct visit *)undo;
    CUcontext left;
    driver.cuThreadExchangeStreamCaptureMode(&visit->mode);
    driver.cuCtxPopCurrent(&left);
}

static bool begin(struct visit *visit, CUcontext context, bool is_known_alive)
{
    if (!count_visitor(context, 1, is_known_alive))
        return false;
    if (driver.cuCtxPushCurrent(context) != CUDA_SUCCESS) {
        count_visitor(context, -1, true);
        return false;
    }
    *visit = (struct visit){{restore_thread}, context, CU_STREAM_CAPTURE_MODE_RELAXED};
    driver.cuThreadExchangeStreamCaptureMode(&visit->mode);
    door_remember(&visit->undo);
    return true;
}

bool visit_begin(struct visit *visit, CUcontext context)
{
    return begin(visit, context, false);
}

bool visit_begin_for_call(struct visit *visit, CUcontext context)
{
    visits_allow(context);
    return begin(visit, context, true);
}

void visit_end(struct visit *visit)
{
    door_undo();
    count_visitor(visit->context, -1, true);
}

int context_error(CUcontext context)
{
    struct visit visit;
    if (!visit_begin(&visit, context))
        return 0;
    CUevent event;
    int result = (int)driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    if (result == CUDA_SUCCESS) {
        result = (int)driver.cuEventQuery(event);
        driver.cuEventDestroy(event);
    }
    visit_end(&visit);
    return error_kills_context(result) ? result : 0;
}
