/* How much memory check=memory holds beyond the program's own, and what it has done with it. */
#pragma once

#include "tracer/checks/buffers.h"

enum {
    MOST_DEVICES = 64
};

/* Each device has one, and managed and pinned memory share another. */
struct account {
    uint64_t limit;
    uint64_t added;      /* to live buffers, as guards or wide padding */
    uint64_t idle;       /* of buffers that were freed */
    uint64_t live, peak; /* the program's own bytes, in guarded buffers */
};

/* Sets the limit on first use. The buffer's context must be current. */
void budget_open(const struct buffer *buffer);

struct account *account_of(const struct buffer *buffer) NEEDS(buffers_lock);

/* As a buffer with a backing comes into use, and as it is freed. The second makes it idle. */
void budget_charge(const struct buffer *buffer) NEEDS(buffers_lock);
void budget_refund(const struct buffer *buffer) NEEDS(buffers_lock);

/* Freed memory may also fill the room that the program has itself needed before. */
static inline bool account_is_over(const struct account *account)
{
    return account->added + account->idle + account->live > account->limit + account->peak;
}

/* The next record has what the caller adds to them. */
extern struct check_counts check_counts GUARDED_BY(buffers_lock);
void record_check_counts(void (*write)(const struct event *event)) NEEDS(buffers_lock);

/* enum check. It loses one that cannot go on. */
extern _Atomic uint32_t running_checks;

/* Records not-traced the first time. */
void give_up_check(enum check check, const char *reason);
