/* Allocation that never returns null, so that callers need no failure path of their own. */
#pragma once

#include "base/rare.h"

#include <stdarg.h>
#include <stddef.h>

/* The handler must not return. The default prints a message and exits, which suits a command;
 * the tracer installs one that gives up and lets the traced program go on. */
void alloc_on_failure(void (*handler)(void));
_Noreturn void alloc_failed(void);

/* Makes a private mapping, or resizes one without copying it. `old` is null at first. */
__attribute__((returns_nonnull)) void *alloc_remapped(void *old, size_t old_size, size_t size);

/* The caller frees all of these with free(). */
__attribute__((returns_nonnull)) void *alloc_zeroed(size_t size);
RARE __attribute__((returns_nonnull)) void *alloc_resized(void *old, size_t size);
__attribute__((returns_nonnull)) char *alloc_string(const char *text);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *alloc_format(const char *format, ...);
__attribute__((returns_nonnull, format(printf, 1, 0))) char *alloc_format_list(const char *format,
                                                                               va_list arguments);
