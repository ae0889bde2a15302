/* What each suspect's arguments say about a fault. They are never findings alone, since a kernel
 * need not use a pointer that it is given. */
#pragma once

#include "diagnose/diagnosis.h"
#include "trace/bearing.h"

/* What is wrong with a pointer, whatever the fault's address. */
enum flaw {
    FLAW_NONE,
    FLAW_FREED,
    FLAW_NULL,
    FLAW_HOST,
    FLAW_OTHER_DEVICE,
    FLAW_MISALIGNED
};

struct clue {
    const struct argument_event *argument;
    const char *type; /* the argument's */
    bool is_inside;   /* a word of a struct or closure */
    enum flaw flaw;   /* only one that could cause this fault */
    struct bearing bearing;
};

struct clues {
    ARRAY(struct clue) list; /* the caller frees it */
};

/* A map of the evidence's arguments, for the next function. The caller clears it. */
struct map index_arguments(const struct evidence *evidence);

/* It also gives the suspect its arguments. The clues are for those that may be pointers. */
struct clues examine_arguments(const struct diagnosis *diagnosis, const struct map *index,
                               struct suspect *suspect, int error);
