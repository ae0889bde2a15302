/* A test's state is the rank of its lock, which makes that a polled one or a mutex. */
#include "scene.h"

#include "base/clock.h"
#include "tracer/guard/locks.h"

#include <sys/resource.h>
#include <unistd.h>

enum {
    THREADS = 8,
    CROWD = 32,
    TURNS = 50000,
    TURNS_A_SLEEP = 5000,
    LONG_HOLD_US = 300000,     /* several slices of a wait */
    SHORTEST_SLEEP_NS = 25000, /* on average, over the whole crowd */
};

struct contest {
    struct lock lock;
    uint64_t count;
};

static _Thread_local jmp_buf way_out;

static _Noreturn void leave(const char *reason)
{
    (void)reason;
    longjmp(way_out, 1);
}

static struct contest contest_for(void **state)
{
    return (struct contest){LOCK(*(const enum lock_rank *)*state)};
}

static void *count_in_turns(void *argument)
{
    struct contest *contest = argument;
    for (int turn = 0; turn < TURNS; turn++) {
        lock_take(&contest->lock);
        uint64_t count = contest->count;
        if (turn % TURNS_A_SLEEP == 0)
            usleep(100);
        contest->count = count + 1;
        lock_release(&contest->lock);
    }
    return NULL;
}

static void one_thread_holds_it_at_a_time(void **state)
{
    struct contest contest = contest_for(state);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count_in_turns, &contest), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(contest.count, THREADS * TURNS);
}

static void *count_once(void *argument)
{
    struct contest *contest = argument;
    if (setjmp(way_out))
        return NULL;
    lock_take(&contest->lock);
    contest->count++;
    lock_release(&contest->lock);
    return NULL;
}

static long sleeps_so_far(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

static void a_crowd_of_waiters_leaves_the_cores_to_others(void **state)
{
    struct contest contest = contest_for(state);
    pthread_t waiters[CROWD];
    lock_take(&contest.lock);
    for (int i = 0; i < CROWD; i++)
        assert_int_equal(pthread_create(&waiters[i], NULL, count_once, &contest), 0);
    uint64_t start = clock_now(CLOCK_MONOTONIC), cpu_time = clock_now(CLOCK_PROCESS_CPUTIME_ID);
    long sleeps = sleeps_so_far();
    usleep(LONG_HOLD_US);
    sleeps = sleeps_so_far() - sleeps;
    cpu_time = clock_now(CLOCK_PROCESS_CPUTIME_ID) - cpu_time;
    uint64_t held = clock_now(CLOCK_MONOTONIC) - start, count_while_held = contest.count;
    lock_release(&contest.lock);
    for (int i = 0; i < CROWD; i++)
        pthread_join(waiters[i], NULL);
    assert_int_equal(count_while_held, 0);
    assert_int_equal(contest.count, CROWD);
    assert_in_range(sleeps, 0, held / SHORTEST_SLEEP_NS);
    assert_in_range(cpu_time, 0, held / 4 * 3);
}

static void a_poller_that_is_held_up_does_not_stop_the_others(void **state)
{
    struct contest contest = contest_for(state);
    pthread_t waiter;
    lock_take(&contest.lock);
    pthread_mutex_lock(&contest.lock.mutex);
    assert_int_equal(pthread_create(&waiter, NULL, count_once, &contest), 0);
    usleep(LONG_HOLD_US);
    lock_release(&contest.lock);
    pthread_join(waiter, NULL);
    pthread_mutex_unlock(&contest.lock.mutex);
    assert_int_equal(contest.count, 1);
}

/* There is no way back from retiring, so both ranks share this test and it runs last. */
static void waiters_leave_once_the_locks_are_retired(void **state)
{
    (void)state;
    struct contest stream = {LOCK(RANK_STREAM)}, file = {LOCK(RANK_FILE)};
    pthread_t waiters[2];
    lock_take(&stream.lock);
    lock_take(&file.lock);
    assert_int_equal(pthread_create(&waiters[0], NULL, count_once, &stream), 0);
    assert_int_equal(pthread_create(&waiters[1], NULL, count_once, &file), 0);
    uint64_t start = clock_now(CLOCK_MONOTONIC);
    locks_retire();
    pthread_join(waiters[0], NULL);
    pthread_join(waiters[1], NULL);
    lock_release(&file.lock);
    lock_release(&stream.lock);
    assert_int_equal(stream.count + file.count, 0);
    assert_in_range((clock_now(CLOCK_MONOTONIC) - start) / 1000000000, 0, 10);
}

int main(void)
{
    static enum lock_rank polled = RANK_LANE, mutex = RANK_OWNER;
    locks_install(leave);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(one_thread_holds_it_at_a_time, &polled),
        cmocka_unit_test_prestate(one_thread_holds_it_at_a_time, &mutex),
        cmocka_unit_test_prestate(a_crowd_of_waiters_leaves_the_cores_to_others, &polled),
        cmocka_unit_test_prestate(a_crowd_of_waiters_leaves_the_cores_to_others, &mutex),
        cmocka_unit_test_prestate(a_poller_that_is_held_up_does_not_stop_the_others, &polled),
        cmocka_unit_test(waiters_leave_once_the_locks_are_retired),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
