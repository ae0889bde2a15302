/* Host stacks: raw addresses on the hot path, and one definition for each distinct stack. */
#pragma once

#include "tracer/stacks/autograd.h"
#include "tracer/stacks/stack_memo.h"

/* What one thread remembers, so that a stack which it has had before needs no lock. */
struct stack_cache {
    struct stack_memo memo;
    struct id_table ids;
    struct fingerprint_memo *fingerprints;
    struct python_thread python;
    uint64_t generation, generation_time; /* of the loaded modules, when last asked */
};

void stack_cache_begin(struct stack_cache *cache);
void stack_cache_end(struct stack_cache *cache);

struct raw_stack {
    uint64_t generation;       /* of the loaded modules */
    struct known_stack *known; /* if not null, it holds the native addresses */
    size_t native_count;
    uint64_t native[MOST_NATIVE_FRAMES];
    size_t python_count;
    bool python_is_live; /* its Python frames are still on the calling thread's stack */

    /* It ends with the last Python frame. */
    struct {
        const char *function;
        uint64_t flags;
        struct digest native;
        struct python_frame python[MOST_PYTHON_FRAMES];
    } key;
};

/* `function` must last as long as the process. In both of these the cache may be null. */
void stack_capture(struct raw_stack *stack, struct stack_cache *cache, const char *function,
                   uint64_t now);
uint32_t stack_record(struct raw_stack *stack, struct stack_cache *cache);

/* Of another thread, which a signal has stopped. Its Python state may be null. */
void stack_capture_stopped(struct raw_stack *stack, void *registers, const void *python_state);

void stacks_forget(void);
