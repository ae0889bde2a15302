/* How a pointer bears on the address of a fault. The collector chooses pointers by it, and the
 * rules word it. */
#pragma once

#include "trace/events.h"

/* A later one says more. */
enum relation {
    RELATION_NONE,
    RELATION_FAR,      /* its allocation is within the reach of a 32-bit index */
    RELATION_NEGATIVE, /* a small negative index that was taken as unsigned leads there */
    RELATION_OVERFLOW, /* an index of 2^31 or more that was taken as an int does */
    RELATION_NEAR,
    RELATION_INTO, /* the access was to what it points to, or near null */
};

struct bearing {
    enum relation relation;
    uint64_t distance; /* from its allocation; for RELATION_INTO, from the pointer */
    bool is_before;
    unsigned element; /* bytes, for an index that wrapped */
};

/* `element` is the size of what the pointer points to, or 0 if any usual size may be tried. */
struct bearing bearing_of(const struct access_event *access, const struct pointer_facts *pointer,
                          unsigned element);

bool bearing_says_more(struct bearing a, struct bearing b);

/* Whether indexing a null or host pointer may well lead there. */
bool stray_pointer_reaches(const struct access_event *access, const struct pointer_facts *pointer);

bool address_is_near_null(uint64_t address);
