/* One thread plays both the writer and the analyst, and the locks only say when they are taken. */
#include "scene.h"

#include "trace/schema.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/lanes.h"
#include "tracer/journal/trace_file.h"

#include <glob.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    ROUNDS = 2000,
    MOST_IN_A_BURST = 500
};

struct options tracer_options;

static uint64_t written, consumed;
static uint32_t late_events; /* that get in just before the next lock */
static long reallocations;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void *__real_realloc(void *old, size_t size);
void *__wrap_realloc(void *old, size_t size);

void *__wrap_realloc(void *old, size_t size)
{
    reallocations++;
    return __real_realloc(old, size);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

// NOLINTNEXTLINE(misc-no-recursion)
static unsigned write_events(uint32_t count, bool is_kept)
{
    unsigned news = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct text_event event = {EVENT_HEAD(EVENT_REMARK, text_event), .time = ++written};
        news |= lane_write(&event.head, NULL, is_kept);
    }
    return news;
}

// NOLINTNEXTLINE(misc-no-recursion)
UNCHECKED void lock_take(struct lock *lock)
{
    (void)lock;
    uint32_t count = late_events;
    late_events = 0;
    write_events(count, false);
}

UNCHECKED void lock_release(struct lock *lock)
{
    (void)lock;
}

static void consume(const struct event *event)
{
    assert_int_equal(((const struct text_event *)event)->time, ++consumed);
}

static void drain_with_late_events(uint32_t count)
{
    uint64_t before = written;
    late_events = count;
    lanes_drain(consume);
    assert_int_equal(consumed, before);
}

static void events_come_once_and_in_order_however_late(void **state)
{
    (void)state;
    uint64_t random = 0x9e3779b97f4a7c15;
    for (int round = 0; round < ROUNDS; round++) {
        for (uint32_t bursts = below(&random, 4); bursts; bursts--)
            write_events(below(&random, MOST_IN_A_BURST), below(&random, 2));
        drain_with_late_events(below(&random, 2) * below(&random, MOST_IN_A_BURST));
    }
    drain_with_late_events(0);
}

static void a_steady_lane_leaves_the_heap_alone(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        if (round == 4)
            reallocations = 0;
        write_events(MOST_IN_A_BURST, false);
        drain_with_late_events(1);
    }
    assert_int_equal(reallocations, 0);
}

static long page_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

static void a_busy_lane_without_a_spare_does_not_fault_in_a_whole_chunk(void **state)
{
    (void)state;
    char folder[] = "/tmp/launchtrace-test.XXXXXX";
    tracer_options.dir = mkdtemp(folder);
    trace_file_open("host");
    assert_true(trace_file_is_open());
    long fewest = INT32_MAX;
    for (int chunks = 0; chunks < 4; drain_with_late_events(0)) {
        long before = page_faults();
        if (write_events(1, false) & LANE_WANTS_SPARE) {
            long faults = page_faults() - before;
            fewest = faults < fewest ? faults : fewest;
            chunks++;
        }
    }
    char *pattern = alloc_format("%s/*", folder);
    glob_t trace;
    assert_int_equal(glob(pattern, 0, NULL, &trace), 0);
    unlink(trace.gl_pathv[0]);
    rmdir(folder);
    globfree(&trace);
    free(pattern);
    tracer_options.dir = NULL;
    assert_in_range(fewest, 0, 16);
}

int main(void)
{
    tracer_options.trace_limit = 1 << 30;
    lanes_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_come_once_and_in_order_however_late),
        cmocka_unit_test(a_steady_lane_leaves_the_heap_alone),
        cmocka_unit_test(a_busy_lane_without_a_spare_does_not_fault_in_a_whole_chunk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
