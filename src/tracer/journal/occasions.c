#include "tracer/journal/occasions.h"

#include "base/alloc.h"
#include "tracer/guard/locks.h"
#include "tracer/journal/journal.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    STACKS_A_PAGE = 4096,
    MOST_PAGES = 4096,
    RANGES_KEPT = 16384
};

typedef _Atomic uint64_t counter;
static counter *_Atomic pages[MOST_PAGES];

static struct lock lock = LOCK(RANK_DETAIL);
static struct {
    struct ranges_event *events[RANGES_KEPT]; /* by handle, modulo their count */
    uint32_t last;
} recent GUARDED_BY(lock);

uint64_t count_repeat(uint32_t stack)
{
    if (!stack || stack / STACKS_A_PAGE >= MOST_PAGES)
        return 0;
    counter *page = pages[stack / STACKS_A_PAGE];
    if (!page) {
        counter *fresh = alloc_zeroed(STACKS_A_PAGE * sizeof *fresh);
        if (atomic_compare_exchange_strong(&pages[stack / STACKS_A_PAGE], &page, fresh))
            page = fresh;
        else
            free((void *)fresh);
    }
    return atomic_fetch_add_explicit(&page[stack % STACKS_A_PAGE], 1, memory_order_relaxed) + 1;
}

uint32_t record_ranges(struct ranges_event *event)
{
    record(&event->head);
    uint32_t handle = 0;
    if (event->count) {
        lock_take(&lock);
        handle = ++recent.last ? recent.last : ++recent.last;
        struct ranges_event *oldest = recent.events[handle % RANGES_KEPT];
        recent.events[handle % RANGES_KEPT] = event;
        event = oldest;
        lock_release(&lock);
    }
    free(event);
    return handle;
}

size_t record_occasion(struct origin origin, struct occasion_note note)
{
    lock_take(&lock);
    const struct ranges_event *ranges = note.ranges && recent.last - note.ranges < RANGES_KEPT
                                            ? recent.events[note.ranges % RANGES_KEPT]
                                            : NULL;
    size_t names = ranges ? event_size(&ranges->head) - sizeof *ranges : 0;
    size_t size = (sizeof(struct occasion_event) + names) / EVENT_WORD * EVENT_WORD;
    struct occasion_event *event = alloc_zeroed(size);
    *event = (struct occasion_event){EVENT_HEAD_OF(EVENT_OCCASION, size), origin.thread,
                                     origin.time, note.repeat,
                                     ranges        ? (int32_t)ranges->count
                                     : note.ranges ? UNKNOWN
                                                   : 0};
    /* Assigning a struct leaves its padding undefined. */
    memset(event->names, 0, size - offsetof(struct occasion_event, names));
    if (ranges)
        memcpy(event->names, ranges->names, names);
    lock_release(&lock);
    record(&event->head);
    free(event);
    return size;
}
