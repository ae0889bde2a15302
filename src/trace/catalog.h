/* The definitions of one process's trace, by id. A damaged trace may use any id, so every
 * look-up answers with an empty definition rather than null. */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "base/text.h"
#include "trace/events.h"

#include <stdbool.h>

struct stack {
    uint32_t function, flags;
    size_t depth;
    uint64_t addresses[MOST_STACK_FRAMES];
};

/* As in its event. */
struct stored_stack {
    uint32_t function, base;
    uint32_t first; /* of its own addresses, among the catalog's */
    uint16_t inner, own, outer;
    uint8_t flags, chain;
};

struct kernel {
    uint32_t flags;
    const char *mangled;
    char *name; /* demangled on first use */
};

struct graph {
    struct graph_event definition;
    uint32_t first, count; /* of its own nodes, among the catalog's */
    bool prints;           /* one of its kernels may */
};

struct graph_nodes {
    ARRAY(struct graph_node_event) list; /* by index */
};

struct stored_frames {
    ARRAY(struct frame_event) frames;
};

/* When in the program something happened. A zeroed one says that this is unknown. */
struct occasion {
    uint64_t repeat; /* N for the Nth launch from its stack, or 0 */
    bool knows_ranges;
    struct text names; /* of its NVTX ranges, each with its zero byte; outermost first */
};

#define FOR_EACH_RANGE(name, occasion)                                                             \
    for (const char *name = (occasion)->names.bytes;                                               \
         name && name < (occasion)->names.bytes + (occasion)->names.length;                        \
         name += strlen(name) + 1)

/* Takes the ranges that end an event. */
void occasion_set_ranges(struct occasion *occasion, const struct event *event, const char *names,
                         int64_t count);

/* A zeroed catalog is empty. */
struct catalog {
    struct process_event process;
    ARRAY(char *) strings;
    ARRAY(uint32_t) command;
    ARRAY(struct module_event) modules;
    ARRAY(struct stored_stack) stacks;
    ARRAY(uint64_t) addresses;
    ARRAY(struct kernel) kernels;
    ARRAY(struct context_event) contexts;
    ARRAY(struct stream_event) streams;
    ARRAY(struct site) sites;
    ARRAY(struct graph) graphs;
    ARRAY(struct graph_node_event) nodes;
    struct text string_start; /* the pieces before the next string */
    struct map frames;        /* address -> struct stored_frames */
    struct map occasions;     /* thread and time -> struct occasion */
};

/* Keeps the event if it is a definition. Returns false for one whose id is out of turn. */
bool catalog_add(struct catalog *catalog, const struct event *event);

/* Defines a stack of one frame that has no address, such as a line in a kernel. It is for a
 * catalog whose trace has been read to its end. */
uint32_t catalog_add_place(struct catalog *catalog, const char *function, const char *file,
                           uint32_t line);

void catalog_free(struct catalog *catalog);

/* Strings last as long as the catalog; the other results until the next catalog_add. */
const char *catalog_string(const struct catalog *catalog, uint32_t id);
const struct module_event *catalog_module(const struct catalog *catalog, uint32_t id);
const struct context_event *catalog_context(const struct catalog *catalog, uint32_t id);
const struct stream_event *catalog_stream(const struct catalog *catalog, uint32_t id);
const struct site *catalog_site(const struct catalog *catalog, uint32_t id);
const struct graph *catalog_graph(const struct catalog *catalog, uint32_t id);
const struct kernel *catalog_kernel(const struct catalog *catalog, uint32_t id);

void catalog_read_stack(const struct catalog *catalog, uint32_t id, struct stack *stack);

/* The nodes that run, with those from its base. The caller frees the list. */
struct graph_nodes catalog_graph_nodes(const struct catalog *catalog, uint32_t id);

/* Demangled; empty if unknown. */
const char *catalog_kernel_name(const struct catalog *catalog, uint32_t id);

/* The CUDA function at the top of a stack. */
const char *catalog_function(const struct catalog *catalog, uint32_t stack);

const struct context_event *catalog_context_of(const struct catalog *catalog, uint32_t stream);

bool stream_is_known(const struct catalog *catalog, const struct work_event *work);

/* 0 unless the work is a launch. */
uint32_t catalog_kernel_of(const struct catalog *catalog, const struct work_event *work);

/* Whether the site's kernel, or one of its graph's, can call printf. */
bool catalog_site_prints(const struct catalog *catalog, const struct site *site);

/* Only for work and calls that are part of a finding. */
struct occasion catalog_occasion(const struct catalog *catalog, uint32_t thread, uint64_t time);

/* Null unless the trace holds this address's source position. */
const struct stored_frames *catalog_frames(const struct catalog *catalog, uint64_t address);
