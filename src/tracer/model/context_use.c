#include "tracer/model/context_use.h"

#include "base/map.h"
#include "cuda/driver.h"
#include "trace/errors.h"

#include <unistd.h>

enum {
    STEP_US = 100
};

struct usable_context {
    CUcontext context;
    int users, suspensions;
};

static struct lock lock = LOCK(RANK_OWNER);
static struct map usable GUARDED_BY(lock); /* CUcontext -> struct usable_context */

void context_uses_allow(CUcontext context)
{
    lock_take(&lock);
    MAP_INSERT(&usable, context, struct usable_context)->context = context;
    lock_release(&lock);
}

void context_uses_forget(CUcontext context)
{
    lock_take(&lock);
    struct usable_context *known = MAP_FIND(&usable, context);
    if (known)
        map_remove(&usable, known);
    lock_release(&lock);
}

CUcontext context_uses_context_at(size_t index)
{
    lock_take(&lock);
    const struct usable_context *known = map_first(&usable);
    for (; known && index; index--)
        known = map_next(known);
    CUcontext context = known ? known->context : NULL;
    lock_release(&lock);
    return context;
}

static bool is_in_use(CUcontext context, int suspensions)
{
    lock_take(&lock);
    struct usable_context *known = MAP_FIND(&usable, context);
    if (known)
        known->suspensions += suspensions;
    bool in_use = known && known->users > 0;
    lock_release(&lock);
    return in_use;
}

void context_uses_suspend(CUcontext context)
{
    for (int suspensions = 1; is_in_use(context, suspensions); suspensions = 0)
        usleep(STEP_US);
}

void context_uses_resume(CUcontext context)
{
    lock_take(&lock);
    struct usable_context *known = MAP_FIND(&usable, context);
    if (known && known->suspensions)
        known->suspensions--;
    lock_release(&lock);
}

static bool count_user(CUcontext context, int change, bool is_known_alive)
{
    lock_take(&lock);
    struct usable_context *known = MAP_FIND(&usable, context);
    bool counts = known && (change < 0 ? known->users > 0 : is_known_alive || !known->suspensions);
    if (counts)
        known->users += change;
    lock_release(&lock);
    return counts;
}

static void restore_thread(struct undo *undo)
{
    struct context_use *use = (struct context_use *)undo;
    CUcontext left;
    driver.cuThreadExchangeStreamCaptureMode(&use->mode);
    if (use->context)
        driver.cuCtxPopCurrent(&left);
}

static void relax(struct context_use *use, CUcontext pushed)
{
    *use = (struct context_use){{restore_thread}, pushed, CU_STREAM_CAPTURE_MODE_RELAXED};
    driver.cuThreadExchangeStreamCaptureMode(&use->mode);
    guard_remember(&use->undo);
}

void context_enter_current(struct context_use *use)
{
    relax(use, NULL);
}

static bool begin(struct context_use *use, CUcontext context, bool is_known_alive)
{
    if (!count_user(context, 1, is_known_alive))
        return false;
    if (driver.cuCtxPushCurrent(context) != CUDA_SUCCESS) {
        count_user(context, -1, true);
        return false;
    }
    relax(use, context);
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
    count_user(use->context, -1, true);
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
