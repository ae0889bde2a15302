/* Python's frames, read without the GIL: no Python code runs and no reference count changes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MOST_PYTHON_FRAMES = 120
};

/* It has no padding, so it can be part of a key. */
struct python_frame {
    uintptr_t code;
    uint64_t fingerprint; /* another code object may later have the same address */
    int32_t offset;
    uint32_t is_entry; /* the outermost frame of one native call of the interpreter */
};

struct python_position {
    char *function, *file; /* the caller frees both */
    uint32_t line;
};

/* Returns a note, which the caller frees, if there is an interpreter that cannot be read. */
char *python_start(void);

/* This thread's state, or null. */
void *python_thread_state(void);

/* The calling thread's frames, innermost first. Returns their number. `memo`, unless null, is where
 * the thread keeps a table that is made on first use, and which the caller frees. */
struct fingerprint_memo;
size_t python_own_frames(void *thread_state, struct python_frame *frames,
                         struct fingerprint_memo **memo);

/* Another thread's frames, as they were last read, and the words that show they still are. */
struct python_snapshot {
    size_t count, check_count;
    struct python_frame frames[MOST_PYTHON_FRAMES];
    uintptr_t check_addresses[2 * MOST_PYTHON_FRAMES + 2];
    uint64_t checks[2 * MOST_PYTHON_FRAMES + 2];
};

/* These cannot fault, whatever the other thread does meanwhile. */
bool python_snapshot_holds(const struct python_snapshot *snapshot);
bool python_snapshot_take(struct python_snapshot *snapshot, const void *thread_state);

/* `is_live` says that the frame is on the calling thread's stack. Otherwise its code may be gone,
 * and the result is then false. */
bool python_describe(const struct python_frame *frame, bool is_live,
                     struct python_position *position);
