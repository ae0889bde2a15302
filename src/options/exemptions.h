/* The list in check-except. */
#pragma once

#include "base/array.h"

#include <stdbool.h>
#include <stdint.h>

struct exemption {
    uint64_t smallest, largest;
    char *library; /* a glob; null for a range of sizes */
};

struct exemptions {
    ARRAY(struct exemption) list;
    bool has_bad_size; /* which is left out */
};

/* Null gives an empty list. */
struct exemptions exemptions_parse(const char *text);
void exemptions_free(struct exemptions *exemptions);
