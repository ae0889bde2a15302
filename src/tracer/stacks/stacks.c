#include "tracer/stacks/stacks.h"

#include "base/alloc.h"
#include "base/rare.h"
#include "tracer/host/unwinder.h"
#include "tracer/journal/definitions.h"
#include "tracer/stacks/modules.h"

#include <string.h>

enum {
    RECENT_STACKS = 16
};

_Static_assert(MOST_NATIVE_FRAMES + MOST_PYTHON_FRAMES == MOST_STACK_FRAMES,
               "a stack fits its event");

struct recent_stack {
    uint32_t id, chain;
    size_t depth;
    uint64_t addresses[MOST_STACK_FRAMES];
};

static struct stacks {
    struct id_table ids;
    uint64_t departures; /* of modules, when the ids were last emptied */
    uint32_t count;
    struct map python_places;                  /* struct python_frame -> address */
    struct recent_stack recent[RECENT_STACKS]; /* by id, modulo their count */
} stacks GUARDED_BY(modules_lock);

void stack_cache_begin(struct stack_cache *cache)
{
    python_thread_begin(&cache->python);
}

void stack_cache_end(struct stack_cache *cache)
{
    python_thread_end(&cache->python);
    stack_memo_clear(&cache->memo);
    id_table_clear(&cache->ids);
    free(cache->fingerprints);
}

static size_t capture_python(struct raw_stack *stack, struct stack_cache *cache)
{
    struct python_frame *frames = stack->key.python;
    void *state = python_thread_state();
    size_t count =
        state ? python_own_frames(state, frames, cache ? &cache->fingerprints : NULL) : 0;
    stack->python_is_live = count > 0;
    if (cache && !cache->python.waited_for && cache->python.state != state)
        cache->python.state = state;
    if (count || !cache || !cache->python.waited_for)
        return count;
    count = autograd_waiting_frames(&cache->python, frames);
    stack->key.flags |= count ? STACK_WAITING_PYTHON : 0;
    return count;
}

/* Asking the loader takes two locks that all threads share. Unloading one library and loading
 * another in its place takes several system calls, which cannot fit in this time. */
static uint64_t generation_for(struct stack_cache *cache, uint64_t now)
{
    enum {
        QUICKEST_RELOAD_NS = 25000
    };
    if (cache && cache->generation && now - cache->generation_time < QUICKEST_RELOAD_NS)
        return cache->generation;
    uint64_t generation = modules_generation();
    if (cache && cache->generation != generation) {
        stack_memo_clear(&cache->memo);
        id_table_clear(&cache->ids);
    }
    if (cache) {
        cache->generation = generation;
        cache->generation_time = now;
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
    loader_walk_begins();
    int depth = UNWIND((void **)stack->native, MOST_NATIVE_FRAMES);
    if (memo && depth > 0)
        stack_memo_learn(memo, anchor, stack->native, (size_t)depth);
    loader_walk_ends();
    return depth > 0 ? (size_t)depth : 0;
}

void stack_capture(struct raw_stack *stack, struct stack_cache *cache, const char *function,
                   uint64_t now)
{
    stack->generation = generation_for(cache, now);
    stack->native_count = capture_native(stack, cache ? &cache->memo : NULL);
    if (!stack->known)
        stack->generation = generation_for(NULL, now);
    stack->key.function = function;
    stack->key.flags = 0;
    stack->key.native = stack->known
                            ? stack->known->digest
                            : digest_of(stack->native, stack->native_count * sizeof(uint64_t));
    stack->python_count = capture_python(stack, cache);
    if (stack->native_count == MOST_NATIVE_FRAMES || stack->python_count == MOST_PYTHON_FRAMES)
        stack->key.flags |= STACK_CUT;
}

void stack_capture_stopped(struct raw_stack *stack, void *registers, const void *python_state)
{
    struct python_snapshot *snapshot = alloc_zeroed(sizeof *snapshot);
    *stack = (struct raw_stack){.generation = modules_generation(), .key.function = ""};
    loader_walk_begins();
    stack->native_count = unwind_from_signal(registers, stack->native, MOST_NATIVE_FRAMES);
    loader_walk_ends();
    stack->key.native = digest_of(stack->native, stack->native_count * sizeof(uint64_t));
    if (python_state && python_snapshot_take(snapshot, python_state))
        stack->python_count = snapshot->count;
    memcpy(stack->key.python, snapshot->frames, stack->python_count * sizeof *snapshot->frames);
    free(snapshot);
}

/* Python's names are copied when first seen, since its code objects do not last. */
static uint64_t python_address(struct python_frame frame, bool is_live) NEEDS(modules_lock)
{
    uint64_t entry = frame.is_entry ? ADDRESS_PYTHON_ENTRY : 0;
    frame.is_entry = false;
    uint64_t *address = MAP_INSERT(&stacks.python_places, frame, uint64_t);
    struct python_position position;
    if (!*address) {
        *address =
            (uint64_t)PYTHON_MODULE << ADDRESS_MODULE_SHIFT | map_count(&stacks.python_places);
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

static void make_portable(struct recent_stack *portable, const struct raw_stack *stack)
    NEEDS(modules_lock)
{
    const uint64_t *native = stack->known ? stack->known->addresses : stack->native;
    portable->depth = 0;
    /* A return address may already belong to the next source line. */
    for (size_t i = 0; i < stack->native_count; i++)
        portable->addresses[portable->depth++] = modules_portable_address(native[i] - 1);
    for (size_t i = 0; i < stack->python_count; i++)
        portable->addresses[portable->depth++] =
            python_address(stack->key.python[i], stack->python_is_live);
}

/* Takes `base` as the event's, if the two have more in common than the event has with its own. */
static void try_base(struct stack_event *event, struct recent_stack *stack,
                     const struct recent_stack *base)
{
    size_t most = stack->depth < base->depth ? stack->depth : base->depth, inner = 0, outer = 0;
    while (inner < most && stack->addresses[inner] == base->addresses[inner])
        inner++;
    while (inner + outer < most &&
           stack->addresses[stack->depth - 1 - outer] == base->addresses[base->depth - 1 - outer])
        outer++;
    if (base->chain >= LONGEST_STACK_CHAIN || inner + outer <= (size_t)event->inner + event->outer)
        return;
    event->base = base->id;
    event->inner = (uint16_t)inner;
    event->outer = (uint16_t)outer;
    stack->chain = base->chain + 1;
}

static uint32_t define(const struct raw_stack *raw) NEEDS(modules_lock)
{
    struct recent_stack *stack = &stacks.recent[++stacks.count % RECENT_STACKS];
    stack->id = stacks.count;
    stack->chain = 1;
    make_portable(stack, raw);

    struct stack_event fixed = {.id = stack->id,
                                .function = record_string(raw->key.function),
                                .flags = (uint32_t)raw->key.flags};
    for (size_t i = 0; i < RECENT_STACKS; i++)
        if (&stacks.recent[i] != stack)
            try_base(&fixed, stack, &stacks.recent[i]);
    size_t own = (stack->depth - fixed.inner - fixed.outer) * sizeof(uint64_t);
    struct stack_event *event = alloc_zeroed(sizeof *event + own);
    *event = fixed;
    event->head = (struct event)EVENT_HEAD_OF(EVENT_STACK, sizeof *event + own);
    memcpy(event->addresses, stack->addresses + fixed.inner, own);
    record(&event->head);
    free(event);
    return stack->id;
}

RARE static uint32_t look_up(const struct raw_stack *stack, struct digest key)
{
    modules_refresh(stack->generation);
    lock_take(&modules_lock);
    if (stacks.departures != modules_departures())
        id_table_clear(&stacks.ids);
    stacks.departures = modules_departures();
    uint32_t *known = id_table_insert(&stacks.ids, key);
    if (!*known)
        *known = define(stack);
    uint32_t id = *known;
    lock_release(&modules_lock);
    return id;
}

uint32_t stack_record(struct raw_stack *stack, struct stack_cache *cache)
{
    struct known_stack *known = stack->python_count ? NULL : stack->known;
    if (known && known->function == stack->key.function)
        return known->id;
    size_t size = (size_t)((char *)&stack->key.python[stack->python_count] - (char *)&stack->key);
    struct digest key = digest_of(&stack->key, size);
    uint32_t uncached = 0, *id = cache && cache->generation == stack->generation
                                     ? id_cache_insert(&cache->ids, key)
                                     : &uncached;
    if (!*id)
        *id = look_up(stack, key);
    if (known) {
        known->function = stack->key.function;
        known->id = *id;
    }
    return *id;
}

UNCHECKED void stacks_forget(void)
{
    stacks = (struct stacks){0};
    modules_forget();
}
