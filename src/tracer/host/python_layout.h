/* Where CPython keeps its frames. None of this is a public interface, so each supported version
 * has a row, and the tests compare the result with real interpreters. */
#pragma once

#include <stddef.h>

enum entry_marking {
    EVERY_FRAME_IS_AN_ENTRY,
    ENTRY_FLAG, /* a flag on the frame that a native call of the interpreter began with */
    ENTRY_SHIM, /* a frame without Python code, just outside that one */
};

/* Offsets in bytes, for default 64-bit builds. */
struct python_layout {
    long minor;
    size_t thread_frame; /* in the thread state */
    long cframe_frame;   /* the further offset, where that points to a _PyCFrame; else -1 */
    size_t frame_previous, frame_code, frame_instruction, frame_entry;
    enum entry_marking marking;
    size_t code_file, code_name, code_first_line, code_line_table;
    size_t code_instructions; /* 0 where a frame holds an index instead of a pointer */
    size_t code_version;      /* 0 where code objects are not numbered */
    size_t ascii_text, compact_text;
};

enum {
    PYTHON_OBJECT_TYPE = 8,
    PYTHON_OBJECT_LENGTH = 16,
    PYTHON_TYPE_NAME = 24,
    PYTHON_BYTES_CONTENT = 32,
    PYTHON_STRING_STATE = 32,
    PYTHON_FIRST_SHIM_OWNER = 3,
    PYTHON_FRAME_BYTES = 104, /* enough for every field above */
    PYTHON_CODE_BYTES = 144,
};

struct python_runtime {
    const struct python_layout *layout; /* null without a supported interpreter */
    void *(*thread_state)(void);
    int (*is_finalizing)(void);
    const void *code_type;
};

/* Returns a note, which the caller frees, if there is an interpreter that cannot be read. */
char *python_runtime_find(struct python_runtime *runtime);

/* The line of the instruction at a byte offset, or 0. */
int python_line_of(const struct python_layout *layout, const unsigned char *table, size_t size,
                   int first_line, long offset);
