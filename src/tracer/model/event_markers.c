#include "tracer/model/event_markers.h"

#include "cuda/driver.h"
#include "tracer/guard/locks.h"
#include "tracer/model/context_use.h"

enum {
    CREATED_AT_ONCE = 8,
    KEPT_FOR_PROOF = 4
};

static struct lock lock = LOCK(RANK_DETAIL);

CUresult event_pool_take(struct event_pool *pool, CUcontext context, CUevent *event)
{
    lock_take(&lock);
    *event = pool->spare.count ? pool->spare.items[--pool->spare.count] : NULL;
    lock_release(&lock);
    if (*event)
        return CUDA_SUCCESS;

    /* The current context may be another, or a green one that ends sooner. */
    struct context_use use;
    if (!context_enter_for_call(&use, context))
        return CUDA_ERROR_INVALID_CONTEXT;
    CUevent created[CREATED_AT_ONCE];
    CUresult result = CUDA_SUCCESS;
    size_t count = 0;
    while (count < CREATED_AT_ONCE &&
           !(result = driver.cuEventCreate(&created[count], CU_EVENT_DISABLE_TIMING)))
        count++;
    context_leave(&use);
    if (!count)
        return result;
    lock_take(&lock);
    for (size_t i = 1; i < count; i++)
        ARRAY_APPEND(&pool->spare, created[i]);
    lock_release(&lock);
    *event = created[0];
    return CUDA_SUCCESS;
}

void event_pool_forget(struct event_pool *pool)
{
    lock_take(&lock);
    ARRAY_FREE(&pool->spare);
    lock_release(&lock);
}

static void drop_reused(struct event_markers *markers)
{
    ARRAY_DROP_FIRST(&markers->list, markers->first);
    markers->first_pending -= markers->first;
    markers->first = 0;
}

void event_markers_add(struct event_markers *markers, struct event_marker marker)
{
    if (markers->list.count == markers->list.capacity && markers->first > markers->list.count / 4)
        drop_reused(markers);
    ARRAY_APPEND(&markers->list, marker);
}

void event_markers_reach(struct event_markers *markers, uint64_t sequence)
{
    while (event_markers_pending(markers) &&
           markers->list.items[markers->first_pending].sequence <= sequence)
        markers->first_pending++;
}

CUevent event_markers_reuse(struct event_markers *markers)
{
    return event_markers_reached(markers) > KEPT_FOR_PROOF
               ? markers->list.items[markers->first++].event
               : NULL;
}

struct event_marker event_markers_middle(const struct event_markers *markers, uint64_t below)
{
    size_t low = markers->first_pending, high = markers->list.count;
    while (low < high) {
        high = low + (high - low) / 2;
        if (markers->list.items[high].sequence < below)
            return markers->list.items[high];
    }
    return (struct event_marker){0};
}

static void give_back(struct event_markers *markers, struct event_pool *pool, size_t kept)
{
    lock_take(&lock);
    for (; event_markers_reached(markers) > kept; markers->first++)
        ARRAY_APPEND(&pool->spare, markers->list.items[markers->first].event);
    lock_release(&lock);
}

void event_markers_trim(struct event_markers *markers, struct event_pool *pool)
{
    if (event_markers_reached(markers) > KEPT_FOR_PROOF)
        give_back(markers, pool, KEPT_FOR_PROOF);
}

void event_markers_free(struct event_markers *markers, struct event_pool *pool)
{
    if (pool)
        give_back(markers, pool, 0);
    ARRAY_FREE(&markers->list);
    *markers = (struct event_markers){0};
}
