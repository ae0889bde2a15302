#include "tracer/host/unwinder.h"

#include "base/peek.h"
#include "base/threads.h"

/* libunwind tests an address by writing from it to a pipe that it keeps open. A program may close
 * all descriptors and reuse their numbers, and libunwind would then write to and close its files.
 */
__attribute__((no_sanitize("address", "thread"))) static int access_memory(unw_addr_space_t space,
                                                                           unw_word_t address,
                                                                           unw_word_t *value,
                                                                           int writes, void *cursor)
{
    (void)space;
    (void)cursor;
    if (writes)
        *(unw_word_t *)address = *value;
    else if (address >= (uintptr_t)__builtin_frame_address(0) && address < own_stack().top &&
             own_stack().top - address >= sizeof *value)
        *value = *(const unw_word_t *)address;
    else if (!peek(value, address, sizeof *value))
        return -UNW_EINVAL;
    return 0;
}

void unwinder_start(void)
{
    unw_get_accessors(unw_local_addr_space)->access_mem = access_memory;
}

size_t unwind_from_signal(void *registers, uint64_t *addresses, size_t most)
{
    unw_cursor_t cursor;
    size_t depth = 0;
    if (unw_init_local2(&cursor, registers, UNW_INIT_SIGNAL_FRAME) != 0)
        return 0;
    do
        unw_get_reg(&cursor, UNW_REG_IP, &addresses[depth++]);
    while (depth < most && unw_step(&cursor) > 0);
    addresses[0]++;
    return depth;
}

#ifdef __SANITIZE_THREAD__
int unwind_without_cache(void **addresses, int most)
{
    unw_context_t registers;
    unw_cursor_t cursor;
    int depth = 0;
    if (unw_getcontext(&registers) == 0 && unw_init_local(&cursor, &registers) == 0)
        while (depth < most && unw_step(&cursor) > 0)
            unw_get_reg(&cursor, UNW_REG_IP, (unw_word_t *)&addresses[depth++]);
    return depth;
}
#endif
