/* The arguments of unfinished launches. They can be users' data, so they stay in memory, and only a
 * suspect's small ones and pointers ever enter the trace. */
#pragma once

#include "tracer/model/kernels.h"

/* One launch's, laid out as the kernel gets them. */
struct arguments {
    uint64_t sequence;
    const struct known_kernel *kernel;
    uint32_t node;  /* its index, if it is part of a graph */
    uint32_t count; /* that could be read */
    uint64_t words[];
};

/* One after another, from byte `first` on. A zeroed list is empty. */
struct argument_list {
    char *bytes;
    size_t first, size, capacity;
};

#define FOR_EACH_ARGUMENTS(name, list)                                                             \
    for (struct arguments *name = arguments_after(list, NULL); name;                               \
         name = arguments_after(list, name))

/* The first, after null. Null after the last. */
struct arguments *arguments_after(const struct argument_list *list, const struct arguments *last);

/* Only for a launch that the driver has accepted, and so has read the same addresses. */
void arguments_keep(struct argument_list *list, uint64_t sequence,
                    const struct known_kernel *kernel, const struct details *launch);

/* Returns the copy, which lasts until the list changes. */
struct arguments *arguments_copy(struct argument_list *list, const struct arguments *arguments);

/* For a list in the order of its launches. */
void arguments_drop_through(struct argument_list *list, uint64_t sequence);
void arguments_free(struct argument_list *list);
