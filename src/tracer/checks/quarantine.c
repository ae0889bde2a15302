#include "tracer/checks/quarantine.h"

#include "cuda/driver.h"
#include "tracer/checks/budget.h"
#include "tracer/checks/patterns.h"
#include "tracer/journal/journal.h"
#include "tracer/model/context_use.h"

#include <unistd.h>

enum {
    GONE_KEPT = 4096,
    FREES_TO_REST_FOR = 32,
    UNMAPPINGS_IN_A_BURST = 1024,
    NS_FOR_EACH_UNMAPPING = 20000000, /* after a burst */
    BYTES_LIKE_ANOTHER_UNMAPPING = 16 << 20,
    SHARE_TOO_LARGE_TO_REST = 16, /* of the budget */
    MOST_QUEUED_ASKED = 8,
    PATIENCE_NS = 1000000000,
    POLL_US = 50
};

/* The sizes are here too, so that a search stays in one array. */
struct resting {
    struct buffer *buffer;
    uint64_t mapped_size, size, since;
};

static struct {
    ARRAY(struct buffer *) queued;
    ARRAY(struct resting) resting; /* oldest first */
    struct buffer *gone[GONE_KEPT];
    uint64_t frees, gone_count;
    uint64_t unmapping_paid_until; /* a time, which runs ahead of the clock in a burst */
} freed GUARDED_BY(buffers_lock);
static _Atomic size_t queued_count, resting_count;

bool quarantine_holds_memory(void)
{
    return queued_count || resting_count;
}

static struct buffer *claim_resting(struct resting *entry) NEEDS(buffers_lock)
{
    struct buffer *buffer = entry->buffer;
    memmove(entry, entry + 1, (size_t)(ARRAY_LAST(&freed.resting) - entry) * sizeof *entry);
    resting_count = --freed.resting.count;
    buffer->state = BUFFER_CLAIMED;
    return buffer;
}

/* Only a free in a stream's order does not wait for the GPU. */
static void free_padded(const struct buffer *buffer, struct backing *backing)
{
    CUdeviceptr start = backing->memory.start;
    struct context_use use;
    CUstream stream = own_stream_of(buffer->context);
    if (!stream || !context_enter(&use, buffer->context->handle))
        return;
    if (buffer->facts.kind == MEMORY_PINNED)
        driver.cuMemFreeHost((void *)start);
    else if (buffer->event)
        driver.cuMemFreeAsync(start, stream);
    else
        driver.cuMemFree(start);
    if (buffer->is_wide)
        backing_hold_addresses(backing);
    context_leave(&use);
}

static void drop_event(struct buffer *buffer)
{
    struct context_use use;
    if (buffer->event && !buffer->context->destroyed &&
        context_enter(&use, buffer->context->handle)) {
        driver.cuEventDestroy(buffer->event);
        context_leave(&use);
    }
    buffer->event = NULL;
}

static void release(struct buffer *buffer)
{
    struct context_use use;
    context_enter_current(&use);
    struct backing backing = buffer->backing;
    if (backing.kind == BACKING_GUARDED)
        backing_unmap(&backing);
    else
        free_padded(buffer, &backing);
    drop_event(buffer);

    lock_take(&buffers_lock);
    account_of(buffer)->idle -= span_size(buffer->backing.memory);
    buffer->backing = backing;
    buffer->state = BUFFER_GONE;
    struct buffer **place = &freed.gone[freed.gone_count++ % GONE_KEPT];
    struct backing oldest = *place ? (*place)->backing : (struct backing){0};
    if (*place)
        buffers_remove(*place);
    *place = buffer;
    lock_release(&buffers_lock);
    backing_give_up_addresses(&oldest);
    context_leave(&use);
}

/* Even the largest buffer can be afforded after a quiet while. */
static bool has_time_to_unmap(uint64_t size) NEEDS(buffers_lock)
{
    uint64_t now = journal_time(), weight = 1 + size / BYTES_LIKE_ANOTHER_UNMAPPING;
    uint64_t paid_until =
        (freed.unmapping_paid_until > now ? freed.unmapping_paid_until : now) +
        NS_FOR_EACH_UNMAPPING *
            (weight < UNMAPPINGS_IN_A_BURST / 2 ? weight : UNMAPPINGS_IN_A_BURST / 2);
    if (paid_until > now + (uint64_t)UNMAPPINGS_IN_A_BURST * NS_FOR_EACH_UNMAPPING)
        return false;
    freed.unmapping_paid_until = paid_until;
    return true;
}

static void settle(struct buffer *buffer)
{
    patterns_verify_freed(buffer);
    bool is_guarded = buffer->backing.kind == BACKING_GUARDED;
    if (is_guarded)
        drop_event(buffer);
    lock_take(&buffers_lock);
    freed.frees++;
    uint64_t mapped_size = span_size(buffer->backing.memory);
    bool rests = is_guarded && !has_time_to_unmap(mapped_size);
    if (rests) {
        ARRAY_APPEND(&freed.resting,
                     (struct resting){buffer, mapped_size, buffer->facts.size, freed.frees});
        resting_count = freed.resting.count;
        buffer->state = BUFFER_RESTING;
        check_counts.left_mapped++;
    }
    lock_release(&buffers_lock);
    if (!rests)
        release(buffer);
}

void quarantine_add(struct buffer *buffer)
{
    struct buffer owner = {.facts.kind = buffer->facts.kind, .context = buffer->context};
    bool is_queued = buffer->event;
    lock_take(&buffers_lock);
    budget_refund(buffer);
    if (is_queued) {
        ARRAY_APPEND(&freed.queued, buffer);
        queued_count = freed.queued.count;
        buffer->state = BUFFER_QUEUED;
    }
    lock_release(&buffers_lock);
    if (!is_queued)
        settle(buffer);
    quarantine_advance();
    quarantine_trim(&owner);
}

void quarantine_discard(struct buffer *buffer)
{
    lock_take(&buffers_lock);
    budget_refund(buffer);
    lock_release(&buffers_lock);
    release(buffer);
}

/* Another such mapping would only push the resting ones out, which then cost a new mapping each. */
static bool is_too_large_to_rest(const struct buffer *buffer, uint64_t mapped_size)
    NEEDS(buffers_lock)
{
    struct account account = *account_of(buffer);
    account.idle += mapped_size;
    return mapped_size > account.limit / SHARE_TOO_LARGE_TO_REST && account_is_over(&account);
}

bool quarantine_reuse(struct buffer *buffer, uint64_t mapped_size)
{
    struct resting *best = NULL;
    lock_take(&buffers_lock);
    uint64_t rest = is_too_large_to_rest(buffer, mapped_size) ? 0 : FREES_TO_REST_FOR;
    FOR_EACH (entry, &freed.resting) {
        if (entry->since + rest > freed.frees || (best && best->size == buffer->facts.size))
            break;
        if (entry->mapped_size == mapped_size && (!best || entry->size == buffer->facts.size) &&
            entry->buffer->context->device == buffer->context->device)
            best = entry;
    }
    if (best) {
        struct buffer *old = claim_resting(best);
        buffer->backing = old->backing;
        buffer->pattern =
            old->facts.size == buffer->facts.size && !old->was_overrun ? old->pattern : 0;
        account_of(old)->idle -= mapped_size;
        buffers_remove(old);
    }
    lock_release(&buffers_lock);
    return best;
}

typedef bool choice(const struct buffer *buffer, const void *data);

/* Oldest first, and until none is chosen. */
static void release_resting(choice *is_chosen, const void *data)
{
    while (resting_count) {
        struct buffer *chosen = NULL;
        lock_take(&buffers_lock);
        for (size_t i = 0; !chosen && i < freed.resting.count; i++)
            if (is_chosen(freed.resting.items[i].buffer, data))
                chosen = claim_resting(&freed.resting.items[i]);
        lock_release(&buffers_lock);
        if (!chosen)
            return;
        release(chosen);
    }
}

static bool is_any(const struct buffer *buffer, const void *unused)
{
    (void)unused;
    return buffer;
}

static bool is_too_much(const struct buffer *buffer, const void *account) NEEDS(buffers_lock)
{
    return account_of(buffer) == account && account_is_over(account);
}

static bool is_the_one(const struct buffer *buffer, const void *address)
{
    return buffer_holds(buffer, *(const uint64_t *)address);
}

static const struct account *account_if_over(const struct buffer *buffer)
{
    lock_take(&buffers_lock);
    const struct account *account = account_of(buffer);
    bool is_over = account_is_over(account);
    lock_release(&buffers_lock);
    return is_over ? account : NULL;
}

void quarantine_trim(const struct buffer *buffer)
{
    const struct account *account = resting_count ? account_if_over(buffer) : NULL;
    if (account)
        release_resting(is_too_much, account);
}

void quarantine_release_mappings(void)
{
    release_resting(is_any, NULL);
}

/* Null if there is none. It counts as queued until it settles. */
static struct buffer *take_oldest_queued(void)
{
    lock_take(&buffers_lock);
    struct buffer *buffer = freed.queued.count ? freed.queued.items[0] : NULL;
    ARRAY_DROP_FIRST(&freed.queued, buffer != NULL);
    queued_count = freed.queued.count;
    lock_release(&buffers_lock);
    return buffer;
}

/* In a context that has died, the memory stays as the fault found it. */
static bool is_still_queued(const struct buffer *buffer)
{
    struct context_use use;
    if (buffer->context->destroyed)
        return false;
    if (!context_enter(&use, buffer->context->handle))
        return true;
    CUresult result = driver.cuEventQuery(buffer->event);
    context_leave(&use);
    return result != CUDA_SUCCESS;
}

static void advance(size_t most_waiting)
{
    ARRAY(struct buffer *) waiting = {0};
    for (struct buffer *buffer;
         queued_count && waiting.count < most_waiting && (buffer = take_oldest_queued());) {
        if (is_still_queued(buffer))
            ARRAY_APPEND(&waiting, buffer);
        else
            settle(buffer);
    }
    if (!waiting.count)
        return;
    lock_take(&buffers_lock);
    FOR_EACH (later, &freed.queued)
        ARRAY_APPEND(&waiting, *later);
    ARRAY_FREE(&freed.queued);
    memcpy(&freed.queued, &waiting, sizeof waiting);
    queued_count = freed.queued.count;
    lock_release(&buffers_lock);
}

void quarantine_advance(void)
{
    advance(MOST_QUEUED_ASKED);
}

/* The work ahead of a free may itself be waiting for this thread, so this gives up after a while.
 */
static bool advance_until(bool (*is_done)(const void *data), const void *data)
{
    for (uint64_t deadline = journal_time() + PATIENCE_NS; !is_done(data); usleep(POLL_US)) {
        if (!queued_count || contexts_have_faulted() || journal_time() > deadline)
            return false;
        advance(SIZE_MAX);
    }
    return true;
}

static bool has_room(const void *buffer)
{
    quarantine_trim(buffer);
    return !account_if_over(buffer);
}

bool quarantine_wait_for_room(const struct buffer *buffer)
{
    quarantine_advance();
    return advance_until(has_room, buffer) || !queued_count;
}

static enum buffer_state state_at(uint64_t address)
{
    lock_take(&buffers_lock);
    const struct buffer *buffer = buffers_around(address);
    enum buffer_state state = buffer && buffer_holds(buffer, address) ? buffer->state : BUFFER_GONE;
    lock_release(&buffers_lock);
    return state;
}

static bool is_not_queued(const void *address)
{
    return state_at(*(const uint64_t *)address) != BUFFER_QUEUED;
}

void quarantine_expose(uint64_t address)
{
    if (advance_until(is_not_queued, &address) && state_at(address) == BUFFER_RESTING)
        release_resting(is_the_one, &address);
}

static bool none_is_queued(const void *unused)
{
    (void)unused;
    return !queued_count;
}

void quarantine_release_all(void)
{
    advance_until(none_is_queued, NULL);
    quarantine_release_mappings();
}
