#include "tracer/model/contexts.h"

#include "base/map.h"
#include "cuda/driver.h"
#include "tracer/guard/locks.h"
#include "tracer/model/doubt.h"

static struct context *_Atomic newest;
static _Atomic bool has_greens, has_faulted;

static struct lock lock = LOCK(RANK_OWNER);
static struct map greens GUARDED_BY(lock); /* handle -> the primary context's */

struct context *newest_context(void)
{
    return newest;
}

bool contexts_are_several(void)
{
    const struct context *context = newest;
    return context && context->older;
}

struct context *context_find(CUcontext handle)
{
    FOR_EACH_CONTEXT (context)
        if (context->handle == handle)
            return context->destroyed ? NULL : context;
    return NULL;
}

void context_add(struct context *context)
{
    context->older = newest;
    newest = context;
}

void context_note_destroyed(CUcontext handle, uint32_t thread)
{
    lock_take(&lock);
    CUcontext *green = MAP_FIND(&greens, handle);
    if (green)
        map_remove(&greens, (void *)green);
    lock_release(&lock);
    struct context *context = context_find(handle);
    if (context) {
        context->destroyer = thread;
        context->destroyed = true;
    }
}

bool contexts_have_faulted(void)
{
    return has_faulted;
}

void contexts_note_fault(void)
{
    has_faulted = true;
}

CUcontext context_around(CUcontext handle)
{
    lock_take(&lock);
    const CUcontext *primary = MAP_FIND(&greens, handle);
    handle = primary ? *primary : handle;
    lock_release(&lock);
    return handle;
}

void context_note_green(CUcontext green, CUcontext primary)
{
    lock_take(&lock);
    *MAP_INSERT(&greens, green, CUcontext) = primary;
    lock_release(&lock);
    has_greens = true;
}

CUcontext context_current_green(CUcontext reported)
{
    CUcontext current = NULL;
    if (has_greens || model_is_doubted())
        driver.cuCtxGetCurrent(&current);
    return current != reported ? current : NULL;
}
