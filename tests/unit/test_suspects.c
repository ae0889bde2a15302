/* A simulated GPU with several streams, racing threads, event waits and missing markers. */
#include "scene.h"

enum {
    MOST_STEPS = 400,
    THREADS = 3,
    TRIALS = 20000
};

struct step {
    enum {
        RUN,
        MARK,
        AWAIT
    } kind;
    uint64_t value;  /* the marker to write; for RUN, the launch's name */
    size_t position; /* AWAIT: until the other stream has done this many steps */
    uint32_t other;
};

struct stream {
    struct step steps[MOST_STEPS];
    size_t count, done;
    uint64_t last_sequence, queued, written;
    unsigned calls;
    bool is_marking;
};

/* A thread goes through the phases of a traced launch, one at a time. */
struct thread {
    enum {
        IDLE,
        ENTERED,
        SUBMITTED,
        RECORDED,
        MARKED
    } phase;
    uint32_t stream, name;
    uint64_t behind, marker;
};

struct world {
    struct diagnosis diagnosis;
    struct stream streams[SCENE_STREAMS];
    struct thread threads[THREADS];
    uint64_t random, sequence;
    uint32_t site, names, stream_count, unmarked_share;
};

static void push(struct stream *stream, struct step step)
{
    stream->steps[stream->count++] = step;
}

static void record_launch(struct world *world, struct thread *thread, struct stream *stream)
{
    stream->last_sequence = ++world->sequence;
    FEED(&world->diagnosis, EVENT_WORK, work_event, .sequence = world->sequence,
         .number = world->sequence, .behind = thread->behind, .site = world->site,
         .stream = thread->stream + 1, .grid = {thread->name, 1, 1});
    bool marks = !stream->is_marking && below(&world->random, 10) >= world->unmarked_share;
    stream->is_marking |= marks;
    stream->calls -= !marks;
    thread->marker = stream->last_sequence;
    thread->phase = marks ? RECORDED : IDLE;
}

static void step_thread(struct world *world, struct thread *thread)
{
    if (thread->phase == IDLE)
        *thread = (struct thread){IDLE, below(&world->random, world->stream_count), ++world->names};
    struct stream *stream = &world->streams[thread->stream];
    switch (thread->phase++) {
    case IDLE:
        thread->behind = stream->queued;
        stream->calls++;
        break;
    case ENTERED:
        push(stream, (struct step){RUN, thread->name});
        break;
    case SUBMITTED:
        record_launch(world, thread, stream);
        break;
    case RECORDED:
        push(stream, (struct step){MARK, thread->marker});
        break;
    case MARKED:
        stream->queued = thread->marker;
        stream->is_marking = false;
        stream->calls--;
        thread->phase = IDLE;
    }
}

static void wait_for_event(struct world *world, uint32_t waiting, uint32_t other)
{
    push(&world->streams[waiting], (struct step){AWAIT, 0, world->streams[other].count, other});
    if (!world->streams[waiting].calls && waiting != other)
        FEED(&world->diagnosis, EVENT_DEPENDENCY, dependency_event, waiting + 1,
             world->streams[other].queued, other + 1);
}

/* Returns the name of the launch that ran, or 0. */
static uint64_t step_gpu(struct world *world, struct stream *stream)
{
    const struct step *step = &stream->steps[stream->done];
    if (stream->done == stream->count ||
        (step->kind == AWAIT && world->streams[step->other].done < step->position))
        return 0;
    stream->done++;
    stream->written = step->kind == MARK ? step->value : stream->written;
    return step->kind == RUN ? step->value : 0;
}

static void report_progress(struct world *world)
{
    for (uint32_t i = 0; i < world->stream_count; i++)
        FEED(&world->diagnosis, EVENT_PROGRESS, progress_event, i + 1, world->streams[i].written,
             world->streams[i].written);
}

/* Returns the launch that faulted, or 0. */
static uint64_t simulate(struct world *world, uint32_t thread_count)
{
    uint64_t culprit = 0;
    for (int turn = 0; turn < MOST_STEPS && !culprit; turn++) {
        uint32_t choice = below(&world->random, 20),
                 stream = below(&world->random, world->stream_count);
        if (choice < 13)
            step_thread(world, &world->threads[choice % thread_count]);
        else if (choice == 13)
            wait_for_event(world, stream, below(&world->random, world->stream_count));
        else if (choice == 14)
            report_progress(world);
        else if ((culprit = step_gpu(world, &world->streams[stream])) && below(&world->random, 12))
            culprit = 0;
    }
    for (uint32_t i = 0; i < thread_count; i++)
        while (world->threads[i].phase != IDLE)
            step_thread(world, &world->threads[i]);
    return culprit;
}

static void the_culprit_is_always_a_suspect(void **state)
{
    (void)state;
    static struct world world;
    int faults = 0;
    for (uint32_t seed = 1; seed <= TRIALS; seed++) {
        uint32_t thread_count = 1 + seed / 4 % THREADS;
        world = (struct world){.random = seed * 0x9e3779b97f4a7c15,
                               .stream_count = 1 + seed % 4,
                               .unmarked_share = seed % 5 == 0 ? 5 : 0};
        scene_open(&world.diagnosis, 0);
        world.site = scene_site(&world.diagnosis, "step", (struct site){0});
        uint64_t culprit = simulate(&world, thread_count);
        report_progress(&world);
        FEED(&world.diagnosis, EVENT_FAULT, fault_event, 700, .context = 1);
        const struct finding *finding = world.diagnosis.findings.items[0];
        bool is_listed = !culprit;
        FOR_EACH (suspect, &finding->launches)
            is_listed |= suspect->work.grid.x == culprit;
        if (!is_listed)
            fail_msg("seed %u lost its culprit", seed);
        if (culprit && thread_count == 1 && !world.unmarked_share)
            assert_in_range(finding->launches.count, 1, world.stream_count);
        faults += culprit != 0;
        diagnosis_free(&world.diagnosis);
    }
    assert_true(faults > TRIALS / 2);
}

static void without_markers_memory_is_bounded_and_every_site_stays(void **state)
{
    (void)state;
    struct diagnosis diagnosis;
    scene_open(&diagnosis, PROCESS_FEW_MARKERS);
    uint32_t rare = scene_site(&diagnosis, "rare", (struct site){0});
    uint32_t common = scene_site(&diagnosis, "common", (struct site){0});
    for (uint64_t i = 1; i <= 300000; i++)
        FEED(&diagnosis, EVENT_WORK, work_event, .sequence = i, .number = i,
             .site = i == 7 ? rare : common, .stream = 1);
    struct work_list queued =
        queues_list(&diagnosis.queues, &diagnosis.catalog, 0, WORK_UNFINISHED);
    assert_true(queued.work.count <= MOST_QUEUED);
    ARRAY_FREE(&queued.work);
    FEED(&diagnosis, EVENT_FAULT, fault_event, 700, .context = 1);
    const struct finding *finding = diagnosis.findings.items[0];
    assert_int_equal(finding->launches.items[0].work.number, 7);
    assert_contains(finding->notes.items[0].message, "left out");
    diagnosis_free(&diagnosis);
}

/* The process died before it had listed the suspects, so the last progress is all there is. */
static void old_news_of_events_clears_no_later_launch(void **state)
{
    (void)state;
    struct diagnosis diagnosis;
    scene_open(&diagnosis, PROCESS_EVENT_MARKERS);
    uint32_t site = scene_site(&diagnosis, "step", (struct site){0});
    for (uint64_t i = 1; i <= 3; i++)
        FEED(&diagnosis, EVENT_WORK, work_event, .sequence = i, .number = i, .behind = i - 1,
             .site = site, .stream = 1);
    FEED(&diagnosis, EVENT_PROGRESS, progress_event, 1, 1, 1);
    FEED(&diagnosis, EVENT_FAULT, fault_event, 700, .context = 1);
    assert_int_equal(diagnosis.findings.items[0]->launches.count, 2);
    diagnosis_free(&diagnosis);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_culprit_is_always_a_suspect),
        cmocka_unit_test(old_news_of_events_clears_no_later_launch),
        cmocka_unit_test(without_markers_memory_is_bounded_and_every_site_stays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
