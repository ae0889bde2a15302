#include "tracer/stacks/stacks.h"

#include "tracer/guard/guard.h"
#include "tracer/host/unwinder.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/threads.h"
#include "tracer/stacks/modules.h"

#include <string.h>

static struct map native_numbers; /* native addresses -> a number that is never used again */
static struct map stack_ids;      /* a raw stack's key -> id */
static struct map python_places;  /* struct python_frame -> address */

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
static void find_waiting_thread(struct python_snapshot *snapshot)
{
    enum {
        MOST_CANDIDATES = 64
    };
    const void *states[MOST_CANDIDATES], *waiting = NULL;
    size_t count = threads_with_python(states, MOST_CANDIDATES), found = 0;
    for (size_t i = 0; i < count; i++) {
        if (python_snapshot_take(snapshot, states[i]) && is_waiting_in_backward(snapshot)) {
            waiting = states[i];
            found++;
        }
    }
    if (found != 1 || (waiting != states[count - 1] && !python_snapshot_take(snapshot, waiting)))
        snapshot->count = 0;
}

static size_t capture_python(struct raw_stack *stack, struct thread *thread)
{
    struct python_frame *frames = stack->key.python;
    void *state = python_thread_state();
    size_t count =
        state ? python_own_frames(state, frames, thread ? &thread->fingerprints : NULL) : 0;
    stack->python_is_live = count > 0;
    if (!thread)
        return count;
    if (!thread->waited_for) {
        thread->python_state = state;
        return count;
    }
    if (count)
        return count;
    if (!python_snapshot_holds(thread->waited_for))
        find_waiting_thread(thread->waited_for);
    count = thread->waited_for->count;
    memcpy(frames, thread->waited_for->frames, count * sizeof *frames);
    stack->key.flags |= count ? STACK_WAITING_PYTHON : 0;
    return count;
}

/* Asking the loader takes two locks that all threads share. Unloading one library and loading
 * another in its place takes several system calls, which cannot fit in this time. */
static uint64_t generation_for(struct thread *thread, uint64_t now)
{
    enum {
        QUICKEST_RELOAD_NS = 25000
    };
    if (thread && thread->generation && now - thread->generation_time < QUICKEST_RELOAD_NS)
        return thread->generation;
    loader_lock();
    uint64_t generation = modules_generation();
    loader_unlock();
    if (thread) {
        if (thread->generation != generation)
            stack_memo_clear(&thread->stacks);
        thread->generation = generation;
        thread->generation_time = now;
    }
    return generation;
}

__attribute__((noinline)) static size_t capture_native(struct raw_stack *stack,
                                                       struct stack_memo *memo)
{
    const void *anchor = __builtin_frame_address(0);
    stack->known = memo ? stack_memo_find(memo, anchor) : NULL;
    if (stack->known)
        return stack->known->depth;
    loader_lock();
    int depth = UNWIND((void **)stack->native, MOST_NATIVE_FRAMES);
    if (memo && depth > 0)
        stack_memo_learn(memo, anchor, stack->native, (size_t)depth);
    loader_unlock();
    return depth > 0 ? (size_t)depth : 0;
}

void stack_capture(struct raw_stack *stack, struct thread *thread, const char *function,
                   uint64_t now)
{
    stack->generation = generation_for(thread, now);
    stack->native_count = capture_native(stack, thread ? &thread->stacks : NULL);
    if (!stack->known)
        stack->generation = generation_for(NULL, now);
    stack->key.function = function;
    stack->key.flags = 0;
    stack->python_count = capture_python(stack, thread);
    if (stack->native_count == MOST_NATIVE_FRAMES || stack->python_count == MOST_PYTHON_FRAMES)
        stack->key.flags |= STACK_CUT;
}

/* Python's names are copied when first seen, since its code objects do not last. */
static uint64_t python_address(struct python_frame frame, bool is_live)
{
    uint64_t entry = frame.is_entry ? ADDRESS_PYTHON_ENTRY : 0;
    frame.is_entry = false;
    uint64_t *address = MAP_INSERT(&python_places, frame, uint64_t);
    struct python_position position;
    if (!*address) {
        *address = (uint64_t)PYTHON_MODULE << ADDRESS_MODULE_SHIFT | map_count(&python_places);
        if (python_describe(&frame, is_live, &position)) {
            struct frame_event event = {EVENT_HEAD(EVENT_FRAME, frame_event), position.line,
                                        *address};
            event.function = record_string(position.function);
            event.file = record_string(position.file);
            record(&event.head);
            free(position.function);
            free(position.file);
        }
    }
    return *address | entry;
}

static const uint64_t *native_addresses(const struct raw_stack *stack)
{
    return stack->known ? stack->known->addresses : stack->native;
}

static uint32_t record_stack(const struct raw_stack *stack)
{
    size_t native = stack->native_count, depth = native + stack->python_count;
    size_t size = sizeof(struct stack_event) + depth * sizeof(uint64_t);
    struct stack_event *event = alloc_zeroed(size);
    /* A return address may already belong to the next source line. */
    for (size_t i = 0; i < native; i++)
        event->addresses[i] = modules_portable_address(native_addresses(stack)[i] - 1);
    for (size_t i = native; i < depth; i++)
        event->addresses[i] = python_address(stack->key.python[i - native], stack->python_is_live);
    event->head = (struct event){EVENT_STACK, (uint16_t)(size / EVENT_WORD)};
    event->function = record_string(stack->key.function);
    event->flags = stack->key.flags;
    uint32_t id = event->id = NEXT_ID(stacks);
    record(&event->head);
    free(event);
    return id;
}

/* Needs the lock, and lets go of it meanwhile. */
static void refresh_modules(uint64_t generation)
{
    tracer_unlock();
    loader_lock();
    tracer_lock();
    if (modules_refresh(generation)) {
        map_clear(&native_numbers);
        map_clear(&stack_ids);
    }
    loader_unlock();
}

static uint32_t native_number(const struct raw_stack *stack)
{
    static uint32_t last_number;
    if (stack->known && stack->known->number)
        return stack->known->number;
    uint32_t *number = map_insert(&native_numbers, native_addresses(stack),
                                  stack->native_count * sizeof(uint64_t), sizeof *number);
    if (!*number)
        *number = ++last_number;
    if (stack->known)
        stack->known->number = *number;
    return *number;
}

uint32_t stack_record_and_lock(struct raw_stack *stack)
{
    struct known_stack *known = stack->python_count ? NULL : stack->known;
    tracer_lock();
    if (known && known->function == stack->key.function)
        return known->id;
    if (!modules_are_current(stack->generation))
        refresh_modules(stack->generation);
    stack->key.native = native_number(stack);
    size_t size = (size_t)((char *)&stack->key.python[stack->python_count] - (char *)&stack->key);
    uint32_t *id = map_insert(&stack_ids, &stack->key, size, sizeof *id);
    if (!*id)
        *id = record_stack(stack);
    if (known) {
        known->function = stack->key.function;
        known->id = *id;
    }
    return *id;
}

void stacks_forget(void)
{
    native_numbers = stack_ids = python_places = (struct map){0};
    modules_forget();
}
