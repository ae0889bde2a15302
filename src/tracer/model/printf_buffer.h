/* The device printf buffer's use. No API reports it, so it is read from the driver's own counters,
 * which are checked before they are trusted and are never written. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct printf_watch {
    uint64_t capacity;
    uintptr_t counters; /* 0 if not found */
    bool was_sought;
    /* In bytes ever written. */
    int64_t surely_printed_through, printed_through;
    int64_t at_drain_start;
};

struct context;

/* Applies the printf-buffer option to the current context, and returns its capacity or 0. This
 * one calls CUDA; the rest need the lock. */
uint64_t printf_buffer_size(void);

void printf_buffer_resized(struct context *context, uint64_t capacity);

/* The counters exist once a kernel that can print has been launched. */
void printf_buffer_seek(struct context *context);

/* The driver has begun, or ended, printing a buffer. */
void printf_drain_begins(void);
void printf_drain_ends(uint64_t lines, uint64_t text_bytes);

/* Written, in all contexts, and not yet printed. */
uint64_t printf_pending_bytes(void);
