/* One thread plays both the writer and the analyst, and the locks only say when they are taken. */
#include "scene.h"

#include "trace/reader.h"
#include "trace/schema.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/lanes.h"
#include "tracer/journal/trace_file.h"

#include <malloc.h>
#include <pthread.h>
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

static long page_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

static void a_steady_lane_takes_no_new_memory(void **state)
{
    (void)state;
    long before = 0;
    for (int round = 0; round < ROUNDS; round++) {
        if (round == 4) {
            before = page_faults();
            reallocations = 0;
        }
        write_events(MOST_IN_A_BURST, false);
        drain_with_late_events(1);
    }
    assert_in_range(page_faults() - before, 0, ROUNDS / 4);
    assert_int_equal(reallocations, 0);
}

/* The program has made its heap serve large blocks, and so copy them as they grow. */
static void a_backlog_grows_without_being_copied(void **state)
{
    (void)state;
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    ARRAY(void *) neighbours = {0};
    for (int round = 0; round < ROUNDS / 4; round++) {
        long before = page_faults();
        write_events(MOST_IN_A_BURST, false);
        assert_in_range(page_faults() - before, 0, 128);
        ARRAY_APPEND(&neighbours, malloc(64 << 10));
    }
    FOR_EACH (neighbour, &neighbours)
        free(*neighbour);
    ARRAY_FREE(&neighbours);
    drain_with_late_events(0);
}

/* The state is the trace's path. */
static int open_trace(void **state)
{
    static char folder[32];
    snprintf(folder, sizeof folder, "/tmp/launchtrace-test.XXXXXX");
    tracer_options.dir = mkdtemp(folder);
    lanes_forget();
    lanes_start();
    written = consumed = 0;
    trace_file_open("host");
    *state = alloc_format("%s/host.%d" TRACE_SUFFIX, folder, getpid());
    return !trace_file_is_open();
}

static int remove_trace(void **state)
{
    trace_file_close();
    int failed = unlink(*state) || rmdir(tracer_options.dir);
    free(*state);
    return failed;
}

static void a_busy_lane_without_a_spare_does_not_fault_in_a_whole_chunk(void **state)
{
    (void)state;
    long fewest = INT32_MAX;
    for (int chunks = 0; chunks < 4; drain_with_late_events(0)) {
        long before = page_faults();
        if (write_events(1, false) & LANE_WANTS_SPARE) {
            long faults = page_faults() - before;
            fewest = faults < fewest ? faults : fewest;
            chunks++;
        }
    }
    assert_in_range(fewest, 0, 48); /* of at least 64 pages; a sanitizer adds its own */
}

/* The largest of the chunks that fill while a lane writes this much. */
static uint64_t largest_filled(uint64_t bytes, bool is_kept)
{
    uint64_t largest = 0;
    for (uint64_t end = lanes_filled_bytes() + bytes; lanes_filled_bytes() < end;) {
        uint64_t before = lanes_filled_bytes();
        write_events(MOST_IN_A_BURST, is_kept);
        drain_with_late_events(0);
        largest = lanes_filled_bytes() - before > largest ? lanes_filled_bytes() - before : largest;
    }
    return largest;
}

static void chunks_grow_to_the_largest_but_kept_ones_stay_quick_to_fault_in(void **state)
{
    (void)state;
    assert_int_equal(largest_filled(8 << 20, false), LARGEST_CHUNK);
    assert_int_equal(largest_filled(2 << 20, true), 256 << 10);
}

static void *write_once(void *leaves)
{
    write_events(1, false);
    if (leaves) {
        lane_leave();
        write_events(1, false);
        lane_leave();
    }
    return NULL;
}

static void run_threads(int count, bool leave)
{
    for (pthread_t thread; count; count--) {
        assert_int_equal(pthread_create(&thread, NULL, write_once, leave ? &thread : NULL), 0);
        pthread_join(thread, NULL);
    }
}

/* The size that this thread's chunks settle at. */
static uint64_t steady_chunk(void)
{
    largest_filled(8 << 20, false);
    return largest_filled(2 << 20, false);
}

static void chunks_are_smaller_while_many_threads_live(void **state)
{
    (void)state;
    run_threads(100, true);
    assert_int_equal(steady_chunk(), LARGEST_CHUNK);
    run_threads(7, false);
    assert_int_equal(steady_chunk(), 512 << 10);
    run_threads(100, false);
    assert_int_equal(steady_chunk(), 256 << 10);
}

static void old_chunks_are_filled_whether_or_not_a_spare_is_ready(void **state)
{
    uint64_t random = 0x9e3779b97f4a7c15, limit = tracer_options.trace_limit;
    while (lanes_filled_bytes() < 2 * limit) {
        if (write_events(MOST_IN_A_BURST, false) & LANE_WANTS_SPARE) {
            if (below(&random, 3))
                lane_reserve_spare();
            if (below(&random, 2))
                lanes_tend();
        }
        drain_with_late_events(0);
    }
    struct trace_reader reader;
    assert_true(trace_reader_open(&reader, fopen(*state, "rb")));
    const struct dropped_event *dropped = (const void *)trace_reader_next(&reader);
    uint64_t kept = 0; /* by an earlier test */
    for (; dropped->head.type == EVENT_REMARK; kept++)
        dropped = (const void *)trace_reader_next(&reader);
    assert_int_equal(dropped->head.type, EVENT_DROPPED);
    uint64_t time = kept + dropped->events;
    assert_in_range((written - time) * sizeof(struct text_event), limit / 10 * 9, limit);
    for (const struct event *event; (event = trace_reader_next(&reader));)
        assert_int_equal(((const struct text_event *)event)->time, ++time);
    assert_int_equal(time, written);
    trace_reader_close(&reader);
}

int main(void)
{
    tracer_options.trace_limit = 64 << 20;
    lanes_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_come_once_and_in_order_however_late),
        cmocka_unit_test(a_steady_lane_takes_no_new_memory),
        cmocka_unit_test(a_backlog_grows_without_being_copied),
    };
    const struct CMUnitTest with_trace[] = {
        cmocka_unit_test(a_busy_lane_without_a_spare_does_not_fault_in_a_whole_chunk),
        cmocka_unit_test(chunks_grow_to_the_largest_but_kept_ones_stay_quick_to_fault_in),
        cmocka_unit_test(chunks_are_smaller_while_many_threads_live),
        cmocka_unit_test(old_chunks_are_filled_whether_or_not_a_spare_is_ready),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return failed + cmocka_run_group_tests(with_trace, open_trace, remove_trace);
}
