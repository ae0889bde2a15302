#include "tracer/stacks/autograd.h"

#include "base/array.h"
#include "base/text.h"
#include "tracer/guard/locks.h"

#include <string.h>
#include <sys/prctl.h>

enum {
    MOST_CANDIDATES = 64
};

static struct lock lock = LOCK(RANK_OWNER);
static ARRAY(struct python_thread *) threads GUARDED_BY(lock);

void python_thread_begin(struct python_thread *thread)
{
    char name[17] = "";
    if (prctl(PR_GET_NAME, name) == 0 && starts_with(name, "pt_autograd"))
        thread->waited_for = alloc_zeroed(sizeof *thread->waited_for);
    lock_take(&lock);
    ARRAY_APPEND(&threads, thread);
    lock_release(&lock);
}

void python_thread_end(struct python_thread *thread)
{
    lock_take(&lock);
    for (size_t i = threads.count; i-- > 0;)
        if (threads.items[i] == thread)
            threads.items[i] = threads.items[--threads.count];
    lock_release(&lock);
    free(thread->waited_for);
}

static size_t list_states(const void **states)
{
    size_t count = 0;
    lock_take(&lock);
    FOR_EACH (thread, &threads)
        if (count < MOST_CANDIDATES && (states[count] = (*thread)->state))
            count++;
    lock_release(&lock);
    return count;
}

static bool is_waiting_in_backward(const struct python_snapshot *snapshot)
{
    struct python_position top;
    if (!python_describe(&snapshot->frames[0], false, &top))
        return false;
    bool waits = strstr(top.file, "torch/autograd/") &&
                 (ends_with(top.function, "backward") || strcmp(top.function, "grad") == 0);
    free(top.function);
    free(top.file);
    return waits;
}

/* With two threads in backward, there is no telling whose work this is. */
static const void *find_waiting_thread(struct python_snapshot *snapshot)
{
    const void *states[MOST_CANDIDATES], *waiting = NULL;
    size_t count = list_states(states), found = 0;
    for (size_t i = 0; i < count; i++) {
        if (python_snapshot_take(snapshot, states[i]) && is_waiting_in_backward(snapshot)) {
            waiting = states[i];
            found++;
        }
    }
    if (found != 1 || (waiting != states[count - 1] && !python_snapshot_take(snapshot, waiting)))
        snapshot->count = 0;
    return snapshot->count ? waiting : NULL;
}

size_t autograd_waiting_frames(struct python_thread *thread, struct python_frame *frames)
{
    if (!python_snapshot_holds(thread->waited_for))
        thread->waiting_state = find_waiting_thread(thread->waited_for);
    memcpy(frames, thread->waited_for->frames, thread->waited_for->count * sizeof *frames);
    return thread->waited_for->count;
}

const struct thread_ranges *autograd_waiting_ranges(const struct python_thread *thread)
{
    const struct thread_ranges *ranges = NULL;
    if (!thread->waiting_state || !thread->ranges)
        return NULL;
    lock_take(&lock);
    FOR_EACH (other, &threads)
        if ((*other)->state == thread->waiting_state)
            ranges = *(*other)->ranges;
    lock_release(&lock);
    return ranges;
}
