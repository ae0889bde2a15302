#include "report/activity.h"

#include "present/log.h"

enum {
    CALLS_KEPT = 4096,
    CALLS_AFTER_FINDING = 2,
    MOST_CALLS = 9, /* in a scene, so that it fits a laptop's screen */
    MOST_SUSPECTS = 5,
    MOST_SCENES = 64 /* of a process, not counting faults */
};

bool call_is_work(const struct call *call)
{
    return call->kind == CALL_WORK || call->kind == CALL_REFUSED;
}

bool call_submitted(const struct call *call, const struct work_event *work)
{
    return call_is_work(call) && call->work.time == work->time && call->work.thread == work->thread;
}

uint32_t call_stream(const struct call *call)
{
    return call_is_work(call) ? call->work.stream : call->sync.stream;
}

/* Null if it is not kept. */
static const struct call *call_at(const struct activity *activity, uint64_t place)
{
    return place && place <= activity->calls && activity->calls - place < CALLS_KEPT
               ? &activity->recent.items[(place - 1) % CALLS_KEPT]
               : NULL;
}

static void copy_call(struct call *copy, const struct call *call)
{
    struct text names = copy->occasion.names;
    text_truncate(&names, 0);
    if (call->occasion.names.length)
        text_add_bytes(&names, call->occasion.names.bytes, call->occasion.names.length);
    *copy = *call;
    copy->occasion.names = names;
}

static struct call *add_to_scene(struct scene *scene, const struct call *call)
{
    FOR_EACH (known, &scene->calls)
        if (call->place && known->place == call->place)
            return known;
    ARRAY_APPEND(&scene->calls, (struct call){0});
    copy_call(ARRAY_LAST(&scene->calls), call);
    return ARRAY_LAST(&scene->calls);
}

static void add_suspect(struct scene *scene, const struct activity *activity,
                        const struct catalog *catalog, const struct work_event *work)
{
    FOR_EACH (known, &scene->calls)
        if (call_submitted(known, work))
            return;
    const struct call *kept = NULL;
    for (uint64_t place = activity->calls; (kept = call_at(activity, place)); place--)
        if (call_submitted(kept, work))
            break;
    struct call older = {.kind = CALL_WORK,
                         .work = *work,
                         .occasion = catalog_occasion(catalog, work->thread, work->time)};
    add_to_scene(scene, kept ? kept : &older);
}

/* A sync's event may come on either side of the evidence that it brought. */
static const struct call *find_noticing_sync(const struct activity *activity,
                                             const struct finding *finding, uint64_t before)
{
    for (uint64_t place = before + CALLS_AFTER_FINDING; place && place >= before; place--) {
        const struct call *call = call_at(activity, place);
        if (call && !call_is_work(call) && call->sync.origin.stack == finding->noticed.stack &&
            call->sync.origin.time <= finding->time)
            return call;
    }
    return NULL;
}

static bool has_stream(const struct scene *scene, uint32_t stream)
{
    FOR_EACH (call, &scene->calls)
        if (call_stream(call) == stream)
            return true;
    return false;
}

/* The latest work of other streams, then the neighbours of the call at `centre`. */
static void add_surroundings(struct scene *scene, const struct activity *activity, uint64_t centre,
                             uint64_t before, size_t most)
{
    const struct call *call;
    for (uint64_t place = before;
         scene->calls.count + 1 < most && (call = call_at(activity, place)); place--)
        if (call_is_work(call) && !has_stream(scene, call->work.stream))
            add_to_scene(scene, call);
    for (uint64_t step = 0; step < 2 * (uint64_t)MOST_CALLS && scene->calls.count < most; step++)
        if ((call = call_at(activity, step % 2 ? centre - step / 2 - 1 : centre + step / 2)))
            add_to_scene(scene, call);
}

/* Those without a place are older than all that have one. */
static int by_place(const void *left, const void *right)
{
    const struct call *a = left, *b = right;
    uint64_t first = a->place || b->place ? a->place : a->work.time;
    uint64_t second = a->place || b->place ? b->place : b->work.time;
    return first != second ? (first > second) - (first < second) : (int)a->kind - (int)b->kind;
}

static struct scene scene_of(const struct activity *activity, const struct catalog *catalog,
                             const struct finding *finding, uint64_t before)
{
    struct scene scene = {0};
    FOR_EACH (suspect, &finding->launches)
        if (scene.calls.count < MOST_SUSPECTS)
            add_suspect(&scene, activity, catalog, &suspect->work);
    uint64_t centre =
        scene.calls.count && scene.calls.items[0].place ? scene.calls.items[0].place : before;
    const struct call *sync = find_noticing_sync(activity, finding, before);
    struct origin origin = {.time = finding->time, .stack = finding->noticed.stack};
    bool has_own_call = !sync && origin.stack;
    if (sync)
        add_to_scene(&scene, sync)->noticed = true;
    add_surroundings(&scene, activity, centre, before, MOST_CALLS - has_own_call);
    if (has_own_call)
        ARRAY_APPEND(&scene.calls, (struct call){.kind = CALL_OTHER,
                                                 .place = before,
                                                 .sync = {.origin = origin},
                                                 .noticed = true});
    if (scene.calls.count)
        qsort(scene.calls.items, scene.calls.count, sizeof(struct call), by_place);
    uint64_t last = 0;
    FOR_EACH (call, &scene.calls) {
        call->follows_gap = call->kind == CALL_OTHER ? call->place != last
                                                     : !call->place || call->place != last + 1;
        last = call->place;
    }
    return scene;
}

/* Makes the scene of each finding that `after` calls have followed. */
static void make_scenes(struct activity *activity, const struct diagnosis *diagnosis,
                        uint64_t after)
{
    ARRAY_PAD(&activity->finding_places, diagnosis->findings.count, activity->calls);
    for (size_t next; (next = activity->scenes.count) < activity->finding_places.count;) {
        const struct finding *finding = diagnosis->findings.items[next];
        uint64_t before = activity->finding_places.items[next];
        if (before + after > activity->calls)
            return;
        struct scene scene = {0};
        if (next < MOST_SCENES || finding_is_fault(finding))
            scene = scene_of(activity, &diagnosis->catalog, finding, before);
        ARRAY_APPEND(&activity->scenes, scene);
    }
}

static void note_call(struct activity *activity, struct call call, uint64_t time)
{
    if (!activity->calls && !activity->fills)
        activity->first_time = time;
    if (activity->recent.count < CALLS_KEPT)
        ARRAY_APPEND(&activity->recent, (struct call){0});
    call.place = ++activity->calls;
    copy_call(&activity->recent.items[(call.place - 1) % CALLS_KEPT], &call);
}

static void add_fill(struct fill *sum, struct fill more)
{
    if (!sum->drains ||
        (double)more.peak * (double)sum->capacity > (double)sum->peak * (double)more.capacity) {
        sum->peak = more.peak;
        sum->capacity = more.capacity;
    }
    sum->drains += more.drains;
    sum->lost += more.lost;
}

static void double_stretches(struct activity *activity)
{
    for (size_t i = 1; i < FILL_STRETCHES; i++) {
        struct fill moved = activity->fills[i];
        activity->fills[i] = (struct fill){0};
        add_fill(&activity->fills[i / 2], moved);
    }
    activity->stretch *= 2;
}

static void note_drain(struct activity *activity, const struct printf_drain_event *drain)
{
    if (!drain->capacity || !drain->peak)
        return;
    if (!activity->fills) {
        activity->fills = alloc_zeroed(FILL_STRETCHES * sizeof(struct fill));
        activity->stretch = 1;
        activity->first_time = activity->calls ? activity->first_time : drain->time;
    }
    uint64_t time = drain->time > activity->first_time ? drain->time - activity->first_time : 0;
    while (time / activity->stretch >= FILL_STRETCHES)
        double_stretches(activity);
    add_fill(&activity->fills[time / activity->stretch],
             (struct fill){1, drain->lost, drain->peak, drain->capacity});
}

void activity_feed(struct activity *activity, const struct diagnosis *diagnosis,
                   const struct event *event)
{
    const struct work_event *work = work_in(event);
    const struct sync_event *sync = (const void *)event;
    if (work)
        note_call(activity,
                  (struct call){.kind = event->type == EVENT_REFUSAL ? CALL_REFUSED : CALL_WORK,
                                .work = *work,
                                .occasion = diagnosis_ranges_of(diagnosis, work->thread)},
                  work->time);
    else if (event->type == EVENT_SYNC)
        note_call(activity, (struct call){.kind = CALL_SYNC, .sync = *sync}, sync->origin.time);
    else if (event->type == EVENT_PRINTF_DRAIN)
        note_drain(activity, (const struct printf_drain_event *)event);
    make_scenes(activity, diagnosis, CALLS_AFTER_FINDING);
}

static void forget_recent(struct activity *activity)
{
    FOR_EACH (call, &activity->recent)
        text_free(&call->occasion.names);
    ARRAY_FREE(&activity->recent);
    ARRAY_FREE(&activity->finding_places);
}

void activity_finish(struct activity *activity, const struct diagnosis *diagnosis)
{
    make_scenes(activity, diagnosis, 0);
    forget_recent(activity);
}

void activity_free(struct activity *activity)
{
    forget_recent(activity);
    FOR_EACH (scene, &activity->scenes) {
        FOR_EACH (call, &scene->calls)
            text_free(&call->occasion.names);
        ARRAY_FREE(&scene->calls);
    }
    ARRAY_FREE(&activity->scenes);
    free(activity->fills);
}
