#include "tracer/journal/lanes.h"

#include "base/rare.h"
#include "trace/schema.h"
#include "trace/tickets.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/trace_file.h"

#include <stdatomic.h>
#include <string.h>

enum {
    KEPT_LANE = 0,
    MOST_LANES = 65,
    BUSY_CHUNK = 256 << 10, /* and up. No launch faults in more than this at once */
    ALL_THREADS_CHUNKS = 4 * LARGEST_CHUNK,
    BATCH_BYTES = 128 << 10,
    USUAL_RUN = 4 * BATCH_BYTES, /* at most */
    CHUNKS_IN_THE_LIMIT = 64,    /* at least */
    LANES_HOLD_ONE_IN = 12,      /* of those, and up to three times that with their spares */
    CACHE_LINE = 64,
    FETCHED_AHEAD = 2 * CACHE_LINE
};

/* Events with their tickets, as in a chunk. */
struct run {
    ARRAY(char) bytes; /* a mapping, so that no launch waits while it is copied to a larger one */
    uint64_t last_ticket;
};

struct lane {
    _Alignas(CACHE_LINE) struct lock lock;
    struct chunk chunk, full;
    struct chunk reserved, spare; /* the next one, before and after its pages are faulted in */
    bool wants_spare, spare_is_coming;
    uint64_t filled_bytes;
    struct run fresh;
    _Atomic uint32_t threads;

    /* The analyst's own. */
    struct run taken;
    struct run rest; /* too new for the last drain; the ticket is the one before its first event */
};

/* One exchange moves both, so launches are numbered in the order of their tickets. */
union counters {
    __extension__ unsigned __int128 both;
    struct {
        uint64_t ticket, launches;
    };
};

static struct lanes {
    _Alignas(CACHE_LINE) union counters counters;
    _Alignas(CACHE_LINE) _Atomic uint64_t syncs;
    _Atomic uint64_t filled_bytes;
    _Alignas(CACHE_LINE) _Atomic size_t threads, in_use;
    _Atomic bool have_ended;
    size_t count;
    uint32_t largest_chunk;
    struct lane all[MOST_LANES];
} lanes;

static _Thread_local struct lane *own_lane;
static _Thread_local bool counts_in_lane;

static union counters read_counters(void)
{
    return (union counters){.ticket = __atomic_load_n(&lanes.counters.ticket, __ATOMIC_ACQUIRE),
                            .launches =
                                __atomic_load_n(&lanes.counters.launches, __ATOMIC_ACQUIRE)};
}

static union counters take_ticket(bool is_launch)
{
    for (;;) {
        union counters old = read_counters();
        union counters new = {.ticket = old.ticket + 1, .launches = old.launches + is_launch};
        if (__sync_bool_compare_and_swap(&lanes.counters.both, old.both, new.both))
            return new;
    }
}

struct horizon lanes_totals(void)
{
    union counters now = read_counters();
    return (struct horizon){now.ticket, now.launches, lanes.syncs};
}

uint64_t lanes_count_sync(void)
{
    return ++lanes.syncs;
}

uint64_t lanes_filled_bytes(void)
{
    return lanes.filled_bytes;
}

void lanes_start(void)
{
    uint64_t limit = tracer_options.trace_limit,
             chunk = limit / CHUNKS_IN_THE_LIMIT / SMALLEST_CHUNK * SMALLEST_CHUNK;
    lanes.largest_chunk = chunk < LARGEST_CHUNK ? (uint32_t)chunk : LARGEST_CHUNK;
    uint64_t count = 1 + limit / lanes.largest_chunk / LANES_HOLD_ONE_IN;
    lanes.count = count < MOST_LANES ? count : MOST_LANES;
    for (size_t i = 0; i < lanes.count; i++)
        lanes.all[i].lock = (struct lock)LOCK(RANK_LANE);
    lanes.in_use = KEPT_LANE + 1;
}

/* The first of those with the fewest threads, so that an ended thread's memory is used again. */
RARE static void join_a_lane(void)
{
    size_t chosen;
    uint32_t fewest;
    do {
        chosen = KEPT_LANE + 1;
        fewest = lanes.all[chosen].threads;
        for (size_t i = chosen + 1; fewest && i < lanes.count; i++) {
            uint32_t threads = lanes.all[i].threads;
            chosen = threads < fewest ? i : chosen;
            fewest = threads < fewest ? threads : fewest;
        }
    } while (!atomic_compare_exchange_weak(&lanes.all[chosen].threads, &fewest, fewest + 1));
    for (size_t in_use = lanes.in_use; in_use <= chosen;)
        atomic_compare_exchange_weak(&lanes.in_use, &in_use, chosen + 1);
    lanes.threads++;
    own_lane = &lanes.all[chosen];
    counts_in_lane = true;
}

void lane_leave(void)
{
    if (!counts_in_lane)
        return;
    counts_in_lane = false;
    own_lane->threads--;
    lanes.threads--;
}

/* Large chunks save system calls, but each is mapped memory. */
static uint64_t share_of_a_thread(void)
{
    size_t threads = lanes.threads;
    uint64_t share = ALL_THREADS_CHUNKS / (threads ? threads : 1) / SMALLEST_CHUNK * SMALLEST_CHUNK;
    return share > BUSY_CHUNK ? share : BUSY_CHUNK;
}

/* Small at first, since most processes write little. The kept lane has no spares. */
static uint32_t next_chunk_size(struct lane *lane) NEEDS(lane->lock)
{
    uint64_t size = SMALLEST_CHUNK + lane->filled_bytes / 4 / SMALLEST_CHUNK * SMALLEST_CHUNK;
    uint64_t most = lane == &lanes.all[KEPT_LANE] ? BUSY_CHUNK : share_of_a_thread();
    size = size < most ? size : most;
    return size < lanes.largest_chunk ? (uint32_t)size : lanes.largest_chunk;
}

/* A busy lane finds its next chunk ready, and leaves the full one to the tracer's thread. If that
 * is behind, pages may be slow to come, so they are left to fault in one at a time. */
RARE static void change_chunk(struct lane *lane, bool is_kept) NEEDS(lane->lock)
{
    struct horizon totals = lanes_totals();
    lane->chunk.end.launches = totals.launches;
    lane->chunk.end.syncs = totals.syncs;
    lane->filled_bytes += lane->chunk.size;
    lanes.filled_bytes += lane->chunk.size;
    if (lane->full.header)
        trace_file_give_back(&lane->full);
    lane->full = lane->chunk;
    lane->chunk = lane->spare;
    lane->spare = (struct chunk){0};
    lane->wants_spare = !is_kept && next_chunk_size(lane) >= BUSY_CHUNK;
    if (!lane->chunk.header) {
        trace_file_give_back(&lane->full);
        lane->chunk = lane->reserved;
        lane->reserved = (struct chunk){0};
        if (!lane->chunk.header)
            trace_file_take(&lane->chunk, next_chunk_size(lane), is_kept);
        if (!lane->wants_spare && lane->chunk.ready == lane->chunk.size)
            chunk_prefault(&lane->chunk);
    }
}

static unsigned write_to_file(struct lane *lane, uint64_t ticket, const struct event *event,
                              bool is_kept) NEEDS(lane->lock)
{
    if (!trace_file_is_open() || chunk_append(&lane->chunk, ticket, event))
        return 0;
    if (lane->chunk.header && lane->chunk.ready < lane->chunk.size) {
        trace_file_ready_more(&lane->chunk);
        if (chunk_append(&lane->chunk, ticket, event))
            return 0;
    }
    change_chunk(lane, is_kept);
    if (!chunk_append(&lane->chunk, ticket, event))
        return LANE_LOST_FILE;
    return lane->wants_spare ? LANE_WANTS_SPARE : 0;
}

RARE static void resize_run(struct run *run, size_t capacity)
{
    run->bytes.items = alloc_remapped(run->bytes.items, run->bytes.capacity, capacity);
    run->bytes.capacity = capacity;
}

static char *make_room(struct run *run, size_t size)
{
    if (run->bytes.count + size > run->bytes.capacity)
        resize_run(run, 2 * (run->bytes.count + size));
    return run->bytes.items + run->bytes.count;
}

/* The tracer's thread was the last to touch this memory, and releasing a lock waits for every store
 * before it. A prefetch never faults, so it may pass the end. */
static void fetch_ahead(const struct lane *lane) NEEDS(lane->lock)
{
    uintptr_t in_run = (uintptr_t)lane->fresh.bytes.items + lane->fresh.bytes.count,
              in_chunk = (uintptr_t)lane->chunk.header + lane->chunk.used;
    __builtin_prefetch((void *)(in_run + FETCHED_AHEAD), true);
    __builtin_prefetch((void *)(in_chunk + FETCHED_AHEAD), true);
}

unsigned lane_write(const struct event *event, uint64_t *number, bool is_kept)
{
    if (!is_kept && !own_lane)
        join_a_lane();
    struct lane *lane = is_kept ? &lanes.all[KEPT_LANE] : own_lane;
    lock_take(&lane->lock);
    if (lanes.have_ended && !(event_schema(event->type)->classes & CLASS_AFTER_END)) {
        lock_release(&lane->lock);
        return 0;
    }
    struct run *fresh = &lane->fresh;
    char *place = make_room(fresh, run_room_for(event));
    union counters now = take_ticket(number != NULL);
    if (number)
        *number = now.launches;
    unsigned news = write_to_file(lane, now.ticket, event, is_kept);
    size_t batches = fresh->bytes.count / BATCH_BYTES;
    fresh->bytes.count += run_put(place, &fresh->last_ticket, now.ticket, event);
    news |= fresh->bytes.count / BATCH_BYTES > batches ? LANE_HAS_BATCH : 0;
    fetch_ahead(lane);
    lock_release(&lane->lock);
    return news;
}

static bool lacks_spare(const struct lane *lane) NEEDS(lane->lock)
{
    return !lane->spare_is_coming && !lane->reserved.header && !lane->spare.header;
}

bool lane_will_need_spare(void)
{
    struct lane *lane = own_lane;
    if (!lane || !trace_file_is_open())
        return false;
    lock_take(&lane->lock);
    bool will_need = lane->chunk.used > lane->chunk.size / 4 && lacks_spare(lane);
    lock_release(&lane->lock);
    return will_need;
}

void lane_reserve_spare(void)
{
    struct lane *lane = own_lane;
    lock_take(&lane->lock);
    bool is_needed = lacks_spare(lane);
    uint32_t size = next_chunk_size(lane);
    lane->spare_is_coming |= is_needed;
    lock_release(&lane->lock);
    if (!is_needed)
        return;
    struct chunk reserved = {0};
    trace_file_take(&reserved, size, false);
    lock_take(&lane->lock);
    lane->reserved = reserved;
    lane->spare_is_coming = false;
    lock_release(&lane->lock);
}

static void tend(struct lane *lane)
{
    lock_take(&lane->lock);
    struct chunk full = lane->full, spare = lane->reserved;
    lane->full.header = lane->reserved.header = NULL;
    lane->spare_is_coming |= spare.header != NULL;
    lock_release(&lane->lock);
    if (spare.header) {
        chunk_prefault(&spare);
        lock_take(&lane->lock);
        lane->spare = spare;
        lane->spare_is_coming = false;
        lock_release(&lane->lock);
    }
    if (full.header)
        trace_file_give_back(&full);
}

void lanes_tend(void)
{
    for (size_t i = 0; i < lanes.in_use; i++)
        tend(&lanes.all[i]);
}

/* The two runs change places, so a lane's writers wait for no copying. */
static struct cursor take_fresh(struct lane *lane)
{
    struct run *taken = &lane->taken, *rest = &lane->rest, empty = {.bytes = taken->bytes};
    lock_take(&lane->lock);
    *taken = lane->fresh;
    lane->fresh = empty;
    lock_release(&lane->lock);
    if (rest->bytes.count) {
        make_room(taken, rest->bytes.count);
        memmove(taken->bytes.items + rest->bytes.count, taken->bytes.items, taken->bytes.count);
        memcpy(taken->bytes.items, rest->bytes.items, rest->bytes.count);
        taken->bytes.count += rest->bytes.count;
    }
    return taken->bytes.count ? cursor_at(taken->bytes.items, taken->bytes.count, rest->last_ticket)
                              : (struct cursor){0};
}

static void empty_run(struct run *run)
{
    run->bytes.count = 0;
    if (run->bytes.capacity > USUAL_RUN)
        resize_run(run, USUAL_RUN);
}

static void keep_the_rest(struct lane *lane, const struct cursor *cursor)
{
    struct run *rest = &lane->rest;
    empty_run(rest);
    if (cursor->event) {
        size_t size = (size_t)(cursor->end - (const char *)cursor->event);
        memcpy(make_room(rest, size), cursor->event, size);
        rest->bytes.count = size;
        rest->last_ticket = cursor->ticket - cursor->event->gap;
    }
    empty_run(&lane->taken);
}

/* A ticket is taken and its event written under one lock. So once every lane has been visited, no
 * event up to the ticket from before is missing. */
void lanes_drain(void (*consume)(const struct event *event))
{
    uint64_t through = read_counters().ticket;
    struct cursor cursors[MOST_LANES];
    size_t count = lanes.in_use;
    for (size_t i = 0; i < count; i++)
        cursors[i] = take_fresh(&lanes.all[i]);
    for (;;) {
        struct cursor *next = NULL;
        for (size_t i = 0; i < count; i++)
            if (cursors[i].event && (!next || cursors[i].ticket < next->ticket))
                next = &cursors[i];
        if (!next || next->ticket > through)
            break;
        consume(next->event);
        cursor_advance(next);
    }
    for (size_t i = 0; i < count; i++)
        keep_the_rest(&lanes.all[i], &cursors[i]);
}

void lanes_end(void)
{
    lanes.have_ended = true;
    for (size_t i = 0; i < lanes.in_use; i++) {
        lock_take(&lanes.all[i].lock);
        lock_release(&lanes.all[i].lock);
    }
}

void lanes_forget(void)
{
    memset(&lanes, 0, sizeof lanes);
    own_lane = NULL;
    counts_in_lane = false;
}
