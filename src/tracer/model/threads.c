#include "tracer/model/threads.h"

#include "base/clock.h"
#include "base/threads.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/journal.h"

#include <unistd.h>

static struct lock lock = LOCK(RANK_OWNER);
static struct map threads GUARDED_BY(lock); /* id -> struct thread */
static pthread_key_t exit_key;
static void (*tell_of_end)(struct thread *thread); /* null without the key */
static ranges_slot *(*find_own_ranges)(void);
static _Thread_local struct thread *self;

static void retire(void *unused)
{
    (void)unused;
    if (tracer_state != TRACER_TRACING || !self)
        return;
    tell_of_end(self);
    /* A later thread may get the same id. */
    static const struct python_thread WITHOUT_RANGES;
    ranges_note(&self->ranges, &WITHOUT_RANGES, self->id);
    journal_leave();
    free(self->missing_kernel);
    stack_cache_end(&self->stacks);
    map_clear(&self->kernels.by_handle);
    map_clear(&self->streams.by_handle);
    id_table_clear(&self->sites);
    id_table_clear(&self->logged);
    ARRAY_FREE(&self->site_runs);
    lock_take(&lock);
    map_remove(&threads, self);
    self = NULL;
    lock_release(&lock);
}

static void on_thread_exit(void *thread)
{
    guarded(retire, thread);
}

void threads_start(void (*on_end)(struct thread *thread))
{
    if (pthread_key_create(&exit_key, on_thread_exit) == 0)
        tell_of_end = on_end;
}

void threads_follow_ranges(ranges_slot *(*own_ranges)(void))
{
    find_own_ranges = own_ranges;
}

struct thread *thread_if_known(void)
{
    return self;
}

struct thread *thread_self(void)
{
    if (self)
        return self;
    uint32_t id = (uint32_t)own_thread_id();
    lock_take(&lock);
    self = MAP_INSERT(&threads, id, struct thread);
    self->id = id;
    pthread_getcpuclockid(pthread_self(), &self->cpu_clock);
    lock_release(&lock);
    self->stacks.python.ranges = find_own_ranges ? find_own_ranges() : NULL;
    stack_cache_begin(&self->stacks);
    if (tell_of_end)
        pthread_setspecific(exit_key, self);
    return self;
}

struct origin thread_origin(struct thread *thread)
{
    struct current_call *current = &thread->current;
    uint64_t now = journal_time();
    if (current->api && !current->stack) {
        struct raw_stack stack;
        stack_capture(&stack, &thread->stacks, current->api->name, now);
        current->stack = stack_record(&stack, &thread->stacks);
    }
    return (struct origin){now, thread->id, current->api ? current->stack : 0};
}

uint32_t thread_note_ranges(struct thread *thread)
{
    return ranges_note(&thread->ranges, &thread->stacks.python, thread->id);
}

bool threads_blocked_on(CUcontext context)
{
    bool is_blocked = false;
    lock_take(&lock);
    MAP_FOR_EACH (struct thread, thread, &threads)
        is_blocked |= thread->blocked_in && thread->blocked_on == context;
    lock_release(&lock);
    return is_blocked;
}

void threads_record_blocked(void)
{
    lock_take(&lock);
    MAP_FOR_EACH (struct thread, thread, &threads) {
        struct waiter_event waiter = {EVENT_HEAD(EVENT_WAITER, waiter_event),
                                      .origin = {journal_time(), thread->id, thread->blocked_in}};
        if (waiter.origin.stack)
            record(&waiter.head);
    }
    lock_release(&lock);
}

uint64_t threads_lowest_launch_stamp(void)
{
    uint64_t lowest = UINT64_MAX;
    lock_take(&lock);
    MAP_FOR_EACH (struct thread, thread, &threads) {
        uint64_t stamp = thread->launch_stamp;
        lowest = stamp && stamp < lowest ? stamp : lowest;
    }
    lock_release(&lock);
    return lowest;
}

uint64_t threads_cpu_time_of_others(void)
{
    uint64_t used = 0;
    lock_take(&lock);
    MAP_FOR_EACH (struct thread, thread, &threads)
        used += thread == self ? 0 : clock_now(thread->cpu_clock);
    lock_release(&lock);
    return used;
}

UNCHECKED void threads_forget(void)
{
    lock = (struct lock)LOCK(RANK_OWNER);
    threads = (struct map){0};
    self = NULL;
}
