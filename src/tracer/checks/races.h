/* check=streams. Nothing shows which bytes a kernel touches, so only strong evidence counts. */
#pragma once

#include "tracer/checks/buffers.h"
#include "tracer/checks/order.h"

struct race {
    struct pointer_facts buffer;
    struct use uses[2];
};

/* One piece of work, as it is compared with the earlier uses of its buffers. */
struct race_search {
    struct clock before;
    ARRAY(struct race) found;
};

/* A pointer that a launch has among its own arguments. */
struct given_pointer {
    uint64_t address;
    enum pointer_use type;
    uint32_t kernel;
    uint64_t arguments; /* a digest of them all */
};

void races_note_pointer(struct race_search *search, struct buffer *buffer, const struct use *given,
                        const struct given_pointer *pointer) NEEDS(buffers_lock);

/* For a copy or memset of all of the buffer. */
void races_note_transfer(struct race_search *search, struct buffer *buffer, const struct use *use)
    NEEDS(buffers_lock);

/* Records what was found, with no lock held, and ends the search. */
void races_report(struct race_search *search);
