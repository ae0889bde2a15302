#include "tracer/checks/budget.h"

#include "cuda/driver.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"

#include <stdatomic.h>

enum {
    SHARE_OF_FREE_MEMORY = 8,
    MOST_FOR_THE_HOST = 256 << 20
};

static struct account accounts[MOST_DEVICES + 1] GUARDED_BY(buffers_lock);
struct check_counts check_counts;
_Atomic uint32_t running_checks;

struct account *account_of(const struct buffer *buffer)
{
    return &accounts[buffer->facts.kind == MEMORY_DEVICE ? buffer->context->device % MOST_DEVICES
                                                         : MOST_DEVICES];
}

void budget_open(const struct buffer *buffer)
{
    lock_take(&buffers_lock);
    bool is_open = account_of(buffer)->limit;
    lock_release(&buffers_lock);
    size_t free_bytes = 0, total = 0;
    if (is_open || driver.cuMemGetInfo(&free_bytes, &total))
        return;
    uint64_t limit = tracer_options.check_budget ? tracer_options.check_budget
                                                 : free_bytes / SHARE_OF_FREE_MEMORY;
    lock_take(&buffers_lock);
    account_of(buffer)->limit = buffer->facts.kind != MEMORY_DEVICE && limit > MOST_FOR_THE_HOST
                                    ? MOST_FOR_THE_HOST
                                    : limit;
    lock_release(&buffers_lock);
}

static uint64_t added_by(const struct buffer *buffer)
{
    return buffer->backing.kind == BACKING_GUARDED || buffer->is_wide
               ? span_size(buffer->backing.memory) - buffer->facts.size
               : 0;
}

static uint64_t guarded_bytes(const struct buffer *buffer)
{
    return buffer->backing.kind == BACKING_GUARDED ? buffer->facts.size : 0;
}

void budget_charge(const struct buffer *buffer)
{
    struct account *account = account_of(buffer);
    account->added += added_by(buffer);
    account->live += guarded_bytes(buffer);
    account->peak = account->live > account->peak ? account->live : account->peak;
}

void budget_refund(const struct buffer *buffer)
{
    struct account *account = account_of(buffer);
    account->added -= added_by(buffer);
    account->live -= guarded_bytes(buffer);
    account->idle += span_size(buffer->backing.memory);
}

void record_check_counts(void (*write)(const struct event *event))
{
    write(
        &(struct checks_event){EVENT_HEAD(EVENT_CHECKS, checks_event), running_checks, check_counts}
             .head);
}

void give_up_check(enum check check, const char *reason)
{
    if (!(atomic_fetch_and(&running_checks, ~(uint32_t)check) & check))
        return;
    record_not_traced(reason, NULL);
    lock_take(&buffers_lock);
    record_check_counts(record_kept);
    lock_release(&buffers_lock);
}
