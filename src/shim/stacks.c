#include "shim/stacks.h"

#include "shim/door.h"
#include "shim/modules.h"
#include "shim/recorder.h"
#include "shim/thread.h"
#include "shim/unwinder.h"

#include <string.h>

static struct map stack_ids;     /* a raw stack's key -> id */
static struct map python_places; /* struct python_frame -> address */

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

static size_t capture_python(struct raw_stack *stack, struct thread *thread,
                             struct python_frame *frames)
{
    void *state = python_thread_state();
    size_t count = state ? python_own_frames(state, frames) : 0;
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
    stack->head.flags |= count ? STACK_WAITING_PYTHON : 0;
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
    int depth = UNWIND((void **)stack->words, MOST_NATIVE_FRAMES);
    if (memo && depth > 0)
        stack_memo_learn(memo, anchor, stack->words, (size_t)depth);
    loader_unlock();
    return depth > 0 ? (size_t)depth : 0;
}

void stack_capture(struct raw_stack *stack, struct thread *thread, const char *function,
                   uint64_t now)
{
    stack->generation = generation_for(thread, now);
    size_t depth = capture_native(stack, thread ? &thread->stacks : NULL);
    if (!stack->known)
        stack->generation = generation_for(NULL, now);
    stack->head.function = function;
    stack->head.flags = 0;
    stack->head.native_count = (uint16_t)depth;
    stack->head.python_count =
        (uint16_t)capture_python(stack, thread, (struct python_frame *)(stack->words + depth));
    if (depth == MOST_NATIVE_FRAMES || stack->head.python_count == MOST_PYTHON_FRAMES)
        stack->head.flags |= STACK_CUT;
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

static uint32_t record_stack(const struct raw_stack *stack)
{
    size_t native = stack->head.native_count, depth = native + stack->head.python_count;
    size_t size = sizeof(struct stack_event) + depth * sizeof(uint64_t);
    struct stack_event *event = alloc_zeroed(size);
    /* A return address may already belong to the next source line. */
    for (size_t i = 0; i < native; i++)
        event->addresses[i] = modules_portable_address(stack->words[i] - 1);
    const struct python_frame *frames = (const struct python_frame *)(stack->words + native);
    for (size_t i = native; i < depth; i++)
        event->addresses[i] = python_address(frames[i - native], stack->python_is_live);
    event->head = (struct event){EVENT_STACK, (uint16_t)(size / EVENT_WORD)};
    event->function = record_string(stack->head.function);
    event->flags = stack->head.flags;
    uint32_t id = event->id = NEXT_ID(stacks);
    record(&event->head);
    free(event);
    return id;
}

uint32_t stack_record_and_lock(struct raw_stack *stack)
{
    struct known_stack *known = stack->known;
    bool is_native = !stack->head.python_count;
    if (known && is_native && known->function == stack->head.function) {
        tracer_lock();
        return known->id;
    }
    if (known)
        memcpy(stack->words, known->addresses, known->depth * sizeof stack->words[0]);
    tracer_lock();
    if (!modules_are_current(stack->generation)) {
        tracer_unlock();
        loader_lock();
        tracer_lock();
        if (modules_refresh(stack->generation))
            map_clear(&stack_ids);
        loader_unlock();
    }
    size_t size = sizeof stack->head + stack->head.native_count * sizeof(uint64_t) +
                  stack->head.python_count * sizeof(struct python_frame);
    uint32_t *id = map_insert(&stack_ids, &stack->head, size, sizeof *id);
    if (!*id)
        *id = record_stack(stack);
    if (known && is_native) {
        known->function = stack->head.function;
        known->id = *id;
    }
    return *id;
}

void stacks_forget(void)
{
    stack_ids = python_places = (struct map){0};
    modules_forget();
}
