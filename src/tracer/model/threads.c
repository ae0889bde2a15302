#include "tracer/model/threads.h"

#include "base/clock.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/captures.h"
#include "tracer/model/streams.h"
#include "tracer/stacks/stacks.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

static struct map threads; /* id -> struct thread */
static pthread_key_t exit_key;
static bool has_exit_key;
static _Thread_local struct thread *self;

static void retire(void *unused)
{
    (void)unused;
    tracer_lock();
    if (tracer_state == TRACER_TRACING && self) {
        streams_thread_ended(self->id);
        captures_thread_ended(self->id);
        free(self->missing_kernel);
        free(self->waited_for);
        free(self->fingerprints);
        stack_memo_clear(&self->stacks);
        map_remove(&threads, self);
        self = NULL;
    }
    tracer_unlock();
}

static void on_thread_exit(void *thread)
{
    guarded(retire, thread);
}

static bool is_autograd_thread(void)
{
    char name[17] = "";
    return prctl(PR_GET_NAME, name) == 0 && starts_with(name, "pt_autograd");
}

struct thread *thread_if_known(void)
{
    return self;
}

struct thread *thread_self(void)
{
    if (self)
        return self;
    uint32_t id = (uint32_t)gettid();
    tracer_lock();
    self = MAP_INSERT(&threads, id, struct thread);
    self->id = id;
    pthread_getcpuclockid(pthread_self(), &self->cpu_clock);
    if (is_autograd_thread())
        self->waited_for = alloc_zeroed(sizeof *self->waited_for);
    has_exit_key = has_exit_key || pthread_key_create(&exit_key, on_thread_exit) == 0;
    if (has_exit_key)
        pthread_setspecific(exit_key, self);
    tracer_unlock();
    return self;
}

struct origin thread_call_and_lock(struct thread *thread)
{
    struct current_call *current = &thread->current;
    uint64_t now = recorder_time();
    if (current->stack || !current->api) {
        tracer_lock();
    } else {
        struct raw_stack stack;
        stack_capture(&stack, thread, current->api->name, now);
        current->stack = stack_record_and_lock(&stack);
    }
    return (struct origin){now, thread->id, current->api ? current->stack : 0};
}

size_t threads_with_python(const void **states, size_t most)
{
    size_t count = 0;
    tracer_lock();
    MAP_FOR_EACH (struct thread, thread, &threads)
        if (count < most && (states[count] = thread->python_state))
            count++;
    tracer_unlock();
    return count;
}

bool threads_blocked_on(CUcontext context)
{
    MAP_FOR_EACH (struct thread, thread, &threads)
        if (thread->blocked_in && thread->blocked_on == context)
            return true;
    return false;
}

void threads_record_blocked(void)
{
    MAP_FOR_EACH (struct thread, thread, &threads) {
        struct waiter_event waiter = {EVENT_HEAD(EVENT_WAITER, waiter_event),
                                      .origin = {recorder_time(), thread->id, thread->blocked_in}};
        if (waiter.origin.stack)
            record(&waiter.head);
    }
}

uint64_t threads_cpu_time_of_others(void)
{
    uint64_t used = 0;
    tracer_lock();
    MAP_FOR_EACH (struct thread, thread, &threads)
        used += thread == self ? 0 : clock_now(thread->cpu_clock);
    tracer_unlock();
    return used;
}

void threads_forget(void)
{
    threads = (struct map){0};
    self = NULL;
}
