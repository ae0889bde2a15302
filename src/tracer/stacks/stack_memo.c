#include "tracer/stacks/stack_memo.h"

#include "tracer/host/unwinder.h"

#include <stdbool.h>
#include <string.h>

enum {
    MISSES_BEFORE_LEARNING = 32, /* learning is slow, and most threads make few calls */
    MOST_NODES = 1 << 17,
    LARGEST_STACK = 1 << 30,
    OWN_RETURN_ADDRESS = 8, /* from the anchor. It is never 0, so a last node never matches */
};

struct branch {
    uint64_t node, value;
};

struct checks {
    size_t count;
    struct memo_node list[2 * MOST_NATIVE_FRAMES];
};

static uint64_t word_at(const void *anchor, uint32_t offset)
{
    return *(const uint64_t *)((const char *)anchor + offset);
}

/* The node among this one's alternatives that has the value, or null. */
static const struct memo_node *choose(const struct stack_memo *memo, const struct memo_node *node,
                                      uint64_t value)
{
    if (node->value == value)
        return node;
    struct branch branch = {(uint64_t)(node - memo->nodes.items), value};
    const size_t *other = MAP_FIND(&memo->branches, branch);
    return other ? &memo->nodes.items[*other] : NULL;
}

struct known_stack *stack_memo_find(const struct stack_memo *memo, const void *anchor)
{
    const struct memo_node *node = memo->nodes.items;
    while (node) {
        while (node->value == word_at(anchor, node->offset))
            node++;
        if (node->stack)
            return &memo->stacks.items[node->stack - 1];
        node = choose(memo, node, word_at(anchor, node->offset));
    }
    return NULL;
}

#ifdef __x86_64__

static bool add_check(struct checks *checks, const void *anchor, uintptr_t address, uint64_t value)
{
    uintptr_t offset = address - (uintptr_t)anchor;
    if (offset > LARGEST_STACK || checks->count == COUNT_OF(checks->list) ||
        word_at(anchor, (uint32_t)offset) != value)
        return false;
    checks->list[checks->count++] = (struct memo_node){value, (uint32_t)offset, 0};
    return true;
}

/* Returns false unless the slow unwinder accounts for exactly the same addresses. */
static bool find_checks(struct checks *checks, const void *anchor, const uint64_t *addresses,
                        size_t depth)
{
    unw_context_t registers;
    unw_cursor_t cursor;
    if (unw_getcontext(&registers) != 0 || unw_init_local(&cursor, &registers) != 0)
        return false;
    for (size_t frame = 1; frame < depth;) {
        unw_word_t bottom, top, frame_pointer, return_address;
        unw_save_loc_t saved;
        if (unw_get_reg(&cursor, UNW_REG_SP, &bottom) ||
            unw_get_reg(&cursor, UNW_X86_64_RBP, &frame_pointer) ||
            unw_get_save_loc(&cursor, UNW_X86_64_RBP, &saved) || unw_is_signal_frame(&cursor) > 0 ||
            unw_step(&cursor) <= 0 || unw_get_reg(&cursor, UNW_REG_SP, &top) ||
            unw_get_reg(&cursor, UNW_REG_IP, &return_address))
            return false;
        if (top <= (uintptr_t)anchor)
            continue;
        bool has_frame_pointer = frame > 1 && frame_pointer >= bottom && frame_pointer < top;
        if (has_frame_pointer && (saved.type != UNW_SLT_MEMORY ||
                                  !add_check(checks, anchor, saved.u.addr, frame_pointer)))
            return false;
        if (return_address != addresses[frame++] ||
            !add_check(checks, anchor, top - sizeof top, return_address))
            return false;
    }
    return checks->count > 0;
}

#else

static bool find_checks(struct checks *checks, const void *anchor, const uint64_t *addresses,
                        size_t depth)
{
    (void)checks, (void)anchor, (void)addresses, (void)depth;
    return false;
}

#endif

static bool insert(struct stack_memo *memo, const struct checks *checks)
{
    size_t next = 0;
    for (const struct memo_node *node = memo->nodes.items; node; node++, next++) {
        if (node->stack || next == checks->count || node->offset != checks->list[next].offset)
            return false;
        struct branch branch = {(uint64_t)(node - memo->nodes.items), checks->list[next].value};
        node = choose(memo, node, branch.value);
        if (!node) {
            *MAP_INSERT(&memo->branches, branch, size_t) = memo->nodes.count;
            break;
        }
    }
    for (; next < checks->count; next++)
        ARRAY_APPEND(&memo->nodes, checks->list[next]);
    return true;
}

void stack_memo_learn(struct stack_memo *memo, const void *anchor, const uint64_t *addresses,
                      size_t depth)
{
    if (++memo->misses < MISSES_BEFORE_LEARNING || memo->nodes.count > MOST_NODES ||
        depth >= MOST_NATIVE_FRAMES)
        return;
    size_t size = depth * sizeof *addresses;
    struct digest digest = digest_of(addresses, size);
    if (!(*id_cache_insert(&memo->sightings, digest))++)
        return;
    struct checks checks;
    checks.count = 0;
    if (!find_checks(&checks, anchor, addresses, depth) || !insert(memo, &checks)) {
        memo->misses = 0; /* so that a stack which cannot be learnt is seldom tried */
        return;
    }
    ARRAY_APPEND(&memo->stacks,
                 (struct known_stack){depth, memcpy(alloc_zeroed(size), addresses, size), digest});
    ARRAY_APPEND(&memo->nodes,
                 (struct memo_node){0, OWN_RETURN_ADDRESS, (uint32_t)memo->stacks.count});
}

void stack_memo_clear(struct stack_memo *memo)
{
    FOR_EACH (stack, &memo->stacks)
        free(stack->addresses);
    ARRAY_FREE(&memo->stacks);
    ARRAY_FREE(&memo->nodes);
    map_clear(&memo->branches);
    id_table_clear(&memo->sightings);
}
