/* A stack as its reader wants it: from the program's CUDA call outwards, Python in its place. */
#pragma once

#include "symbols/symbols.h"
#include "trace/catalog.h"

struct options;

/* What it takes to show one process's events. */
struct view {
    const struct catalog *catalog;
    struct symbols *symbols;
    const struct options *options;
    bool colour;
};

/* Unknown parts are empty or 0. The strings belong to the view's catalog and symbols. */
struct frame {
    const char *function, *file, *module;
    uint32_t line;
    uint64_t offset; /* in the module */
    bool python, on_device;
    bool explains; /* a library's, which says what operation it was; see operations.h */
    bool own;      /* not part of a framework, the interpreter or a system library */
};

struct frames {
    ARRAY(struct frame) list; /* the caller frees it */
    bool cut;
    bool python_is_waiting; /* the Python frames are another thread's */
};

/* `kernel` is the one being launched, if any: nvcc's stub of the same name is hidden. */
struct frames frames_of(const struct view *view, uint32_t stack, uint32_t kernel);
struct frames frames_of_work(const struct view *view, const struct work_event *work);

/* For a line inside a kernel. The strings must last as long as the frames. */
void frames_add_place(struct frames *frames, const struct view *view, const char *function,
                      const char *file, uint32_t line);

/* The innermost frame of the user's own, else the innermost one. Its function is null if the
 * stack is empty. */
struct frame call_site_of(const struct view *view, uint32_t stack, uint32_t kernel);
struct frame innermost_own_frame(const struct frames *frames);

/* Null for a Python address, and for one in CUDA's libraries or the tracer. */
const struct positions *resolve_address(const struct view *view, uint64_t address);
