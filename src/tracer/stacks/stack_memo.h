/* Recognises a native stack that this thread has had before, without unwinding it.
 *
 * A frame's return address fixes where the next one is stored, given the frame pointer if the
 * frame has one. So a stack is the same if those few words of it are, and a trie of them costs a
 * load and a comparison for each frame. Each thread has its own memo, and needs no lock. */
#pragma once

#include "base/array.h"
#include "base/id_table.h"
#include "base/map.h"

#include <stdint.h>

enum {
    MOST_NATIVE_FRAMES = 256
};

struct known_stack {
    size_t depth;
    uint64_t *addresses;
    struct digest digest; /* of the addresses */
    /* The last definition of it, where it had no Python frames. */
    const char *function;
    uint32_t id;
};

struct memo_node {
    uint64_t value;
    uint32_t offset; /* from the anchor */
    uint32_t stack;  /* from 1, in the node after a stack's checks; else the trie goes on */
};

/* A zeroed memo is empty. */
struct stack_memo {
    ARRAY(struct memo_node) nodes;
    struct map branches; /* a node and another value -> the node for that value */
    ARRAY(struct known_stack) stacks;
    struct id_table sightings; /* a stack is worth learning once it has come again */
    unsigned misses;
};

/* `anchor` is the frame address of the one function that calls both of these. The result lasts
 * until the memo changes. */
struct known_stack *stack_memo_find(const struct stack_memo *memo, const void *anchor);

/* Takes the addresses that unwinding gave. It may decline, and is part of a walk of the loader's
 * list. */
void stack_memo_learn(struct stack_memo *memo, const void *anchor, const uint64_t *addresses,
                      size_t depth);

void stack_memo_clear(struct stack_memo *memo);
