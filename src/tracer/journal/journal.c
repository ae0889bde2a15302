#include "tracer/journal/journal.h"

#include "base/clock.h"
#include "base/rare.h"
#include "base/threads.h"
#include "trace/schema.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/lanes.h"
#include "tracer/journal/trace_file.h"

#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    BATCHES_BEFORE_HELPING = 8,
    MOST_BATCHES = 256, /* bounds the memory of events that the analyst has not seen */
    RESTATINGS_IN_THE_LIMIT = 16,
    CACHE_LINE = 64
};

static struct journal {
    _Alignas(CACHE_LINE) _Atomic uint64_t last_sequence;
    _Alignas(CACHE_LINE) uint64_t start;
    _Atomic enum log_interest log_interest;
    _Atomic uint64_t restated_at; /* in filled bytes; the largest number meanwhile */
    _Atomic unsigned batches;
    _Atomic uint32_t is_woken; /* a futex: glibc has sem_clockwait only since 2.30 */
} journal;

/* What a thread is to do once its job is over. */
static _Thread_local struct chores {
    enum urgency urgency;
    bool wants_spare;
} own;

void journal_start(const char *host)
{
    journal.start = clock_now(CLOCK_MONOTONIC);
    lanes_start();
    trace_file_open(host);
}

uint64_t journal_time(void)
{
    return clock_now(CLOCK_MONOTONIC) - journal.start;
}

uint64_t journal_last_sequence(void)
{
    return journal.last_sequence;
}

uint64_t journal_take_sequence(void)
{
    return ++journal.last_sequence;
}

uint64_t journal_launches(void)
{
    return lanes_totals().launches;
}

uint64_t journal_count_sync(void)
{
    return lanes_count_sync();
}

bool journal_has_chores(void)
{
    const struct chores *chores = looked_up_once(&own);
    return chores->urgency || chores->wants_spare;
}

void journal_raise_urgency(enum urgency urgency)
{
    own.urgency = urgency > own.urgency ? urgency : own.urgency;
}

enum urgency journal_take_urgency(void)
{
    enum urgency urgency = own.urgency;
    own.urgency = URGENCY_NONE;
    return urgency;
}

static void wake_tracer_thread(void)
{
    if (!atomic_exchange(&journal.is_woken, true))
        syscall(SYS_futex, &journal.is_woken, FUTEX_WAKE_PRIVATE, 1);
}

void journal_expect_wait(void)
{
    own.wants_spare |= lane_will_need_spare();
}

void journal_reserve_room(void)
{
    if (!own.wants_spare)
        return;
    own.wants_spare = false;
    lane_reserve_spare();
    if (!trace_file_is_open())
        journal_raise_urgency(URGENCY_NOW);
    wake_tracer_thread();
}

void journal_leave(void)
{
    lane_leave();
}

RARE static void act_on(unsigned news)
{
    own.wants_spare |= (news & LANE_WANTS_SPARE) != 0;
    unsigned batches = news & LANE_HAS_BATCH ? ++journal.batches : 0;
    if (batches >= MOST_BATCHES || (news & LANE_LOST_FILE))
        journal_raise_urgency(URGENCY_NOW);
    else if (batches >= BATCHES_BEFORE_HELPING)
        journal_raise_urgency(URGENCY_IF_FREE);
    if (batches)
        wake_tracer_thread();
}

static void write_event(const struct event *event, uint64_t *number, unsigned classes)
{
    classes |= event_schema(event->type)->classes;
    if ((classes & CLASS_FAILURE) && event_tally(event)->count == 1)
        classes |= CLASS_KEPT | CLASS_URGENT;
    unsigned news = lane_write(event, number, classes & CLASS_KEPT);
    if (news)
        act_on(news);
    if (classes & CLASS_URGENT)
        journal_raise_urgency(URGENCY_NOW);
}

void record(const struct event *event)
{
    write_event(event, NULL, 0);
}

void record_kept(const struct event *event)
{
    write_event(event, NULL, CLASS_KEPT);
}

void record_launch(const struct event *event, uint64_t *number)
{
    write_event(event, number, 0);
}

void journal_set_log_interest(enum log_interest interest)
{
    if (journal.log_interest != interest)
        journal.log_interest = interest;
}

bool journal_offer_to_log(struct id_table *seen, const void *key, size_t size)
{
    enum log_interest interest = journal.log_interest;
    uint32_t *was_seen =
        interest == LOG_WANTS_NEWS ? id_cache_insert(seen, digest_of(key, size)) : NULL;
    if (was_seen ? !*was_seen : interest == LOG_WANTS_ALL)
        journal_raise_urgency(URGENCY_NOW);
    if (was_seen)
        *was_seen = true;
    return was_seen;
}

void journal_drain(void (*consume)(const struct event *event))
{
    journal.batches = 0;
    lanes_drain(consume);
}

void journal_wait(uint64_t until)
{
    uint64_t end = journal.start + until;
    struct timespec deadline = {(time_t)(end / 1000000000), (long)(end % 1000000000)};
    syscall(SYS_futex, &journal.is_woken, FUTEX_WAIT_BITSET_PRIVATE, false, &deadline, NULL,
            FUTEX_BITSET_MATCH_ANY);
    journal.is_woken = false;
}

void journal_tend(void)
{
    lanes_tend();
    trace_file_flush();
    journal_raise_urgency(URGENCY_NOW);
}

bool journal_is_half_full(void)
{
    return lanes_filled_bytes() >= tracer_options.trace_limit / 2;
}

bool journal_restating_begins(void)
{
    uint64_t last = journal.restated_at, filled = lanes_filled_bytes();
    return journal_is_half_full() && filled > last &&
           filled - last >= tracer_options.trace_limit / RESTATINGS_IN_THE_LIMIT &&
           atomic_compare_exchange_strong(&journal.restated_at, &last, UINT64_MAX);
}

void journal_restating_ends(void)
{
    journal.restated_at = lanes_filled_bytes();
}

void journal_end(int status)
{
    lanes_end();
    record(&(struct end_event){EVENT_HEAD(EVENT_END, end_event), status, journal_time()}.head);
    trace_file_mark(TRACE_CLOSED);
}

void journal_forget(void)
{
    journal = (struct journal){0};
    own = (struct chores){0};
    lanes_forget();
    trace_file_forget();
}
