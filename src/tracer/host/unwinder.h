/* libunwind, made safe for someone else's program. */
#pragma once

#define UNW_LOCAL_ONLY
#include <libunwind.h>

/* Call it before the first unwinding. */
void unwinder_start(void);

/* Returns the depth. The first address is moved on a byte, to be read like a return address. */
size_t unwind_from_signal(void *registers, uint64_t *addresses, size_t most);

/* unw_backtrace frees its cache so late in a thread's life that ThreadSanitizer crashes. */
#ifdef __SANITIZE_THREAD__
int unwind_without_cache(void **addresses, int most);
#define UNWIND unwind_without_cache
#else
#define UNWIND unw_backtrace
#endif
