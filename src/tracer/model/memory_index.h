/* What addresses point at: the history of allocations and the host's mappings, sorted once for many
 * questions. */
#pragma once

#include "tracer/model/memory.h"

struct memory_index {
    struct memory_history history; /* by base, so the failures lead */
    uint64_t *reach;               /* beside it: the highest end so far */
    ARRAY(struct span) host;       /* ordinary memory, in order */
};

struct memory_index memory_index_make(void);
void memory_index_free(struct memory_index *index);

/* What lay at the address when the work with this sequence number was submitted. It may ask the
 * driver. */
struct pointer_facts memory_describe(const struct memory_index *index, uint64_t address,
                                     uint64_t sequence);

/* Likewise for an access that is known to within `size` bytes. One just above null is MEMORY_NULL.
 */
struct pointer_facts memory_describe_access(const struct memory_index *index, uint64_t address,
                                            uint64_t size, uint64_t sequence);
