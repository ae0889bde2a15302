#include "tracer/model/gpu_events.h"

#include "tracer/model/doubt.h"

struct gpu_event {
    struct stream_point point;
    uint64_t version; /* changes as each call that records it begins */
    uint32_t recorders;
    bool is_in_graph, is_shared;
};

static struct lock lock = LOCK(RANK_OWNER);
static struct map events GUARDED_BY(lock); /* CUevent -> struct gpu_event */
static uint64_t versions GUARDED_BY(lock);

static struct gpu_event read_event(CUevent event)
{
    lock_take(&lock);
    const struct gpu_event *known = MAP_FIND(&events, event);
    struct gpu_event copy = known ? *known : (struct gpu_event){0};
    lock_release(&lock);
    return copy;
}

struct stream_point event_point(CUevent event)
{
    struct gpu_event known = read_event(event);
    bool is_certain = known.point.version == known.version && !known.is_in_graph &&
                      !known.is_shared && !model_is_doubted();
    return is_certain ? known.point : (struct stream_point){0};
}

bool event_is_still_at(CUevent event, const struct stream_point *point)
{
    return point->version && event_point(event).version == point->version;
}

uint64_t event_record_begins(CUevent event)
{
    if (!event)
        return 0;
    lock_take(&lock);
    struct gpu_event *known = MAP_INSERT(&events, event, struct gpu_event);
    known->version = ++versions;
    uint64_t version = ++known->recorders == 1 ? known->version : 0;
    lock_release(&lock);
    return version;
}

void event_record_ends(CUevent event, const struct stream_point *point)
{
    lock_take(&lock);
    struct gpu_event *known = MAP_FIND(&events, event);
    if (known && known->recorders)
        known->recorders--;
    if (known && point)
        known->point = *point;
    lock_release(&lock);
}

void event_given_to_graph(CUevent event)
{
    lock_take(&lock);
    MAP_INSERT(&events, event, struct gpu_event)->is_in_graph = true;
    lock_release(&lock);
}

void event_note_shared(CUevent event)
{
    lock_take(&lock);
    MAP_INSERT(&events, event, struct gpu_event)->is_shared = true;
    lock_release(&lock);
}

bool event_is_shared(CUevent event)
{
    return read_event(event).is_shared;
}

void event_destroyed(CUevent event)
{
    lock_take(&lock);
    struct gpu_event *known = MAP_FIND(&events, event);
    if (known)
        map_remove(&events, known);
    lock_release(&lock);
}
