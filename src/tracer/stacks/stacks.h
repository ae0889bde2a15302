/* Host stacks: raw addresses on the hot path, and one definition for each distinct stack. */
#pragma once

#include "tracer/host/python.h"

enum {
    MOST_NATIVE_FRAMES = 256
};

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
        uint32_t flags;
        uint32_t native; /* numbers the native addresses, once the stack is recorded */
        struct python_frame python[MOST_PYTHON_FRAMES];
    } key;
};

struct thread;

/* Needs no lock. `function` must last as long as the process. The thread may be null. */
void stack_capture(struct raw_stack *stack, struct thread *thread, const char *function,
                   uint64_t now);

/* Takes the tracer's lock, and returns the stack's id with the lock still held. */
uint32_t stack_record_and_lock(struct raw_stack *stack);

void stacks_forget(void);
