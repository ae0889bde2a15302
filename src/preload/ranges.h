/* Each thread's open NVTX ranges, and the names that were registered for them. */
#pragma once

#include "protocol/ranges.h"

#include <wchar.h>

struct range_name {
    char text[LONGEST_RANGE_NAME + 1];
};

/* A long name is cut, and null gives an empty one. */
struct range_name name_of_text(const char *text);
struct range_name name_of_wide_text(const wchar_t *text);

/* The first few thousand are kept for good, and the latest few thousand of the rest. */
void name_register(const void *handle, struct range_name name);
struct range_name name_registered_as(const void *handle);

/* Each domain has its own stack. */
void range_push(const void *domain, struct range_name name);
void range_pop(const void *domain);
