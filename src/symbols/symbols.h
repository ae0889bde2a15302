/* From an address in a module to its functions, files and lines. */
#pragma once

#include "base/array.h"
#include "base/map.h"

#include <stdbool.h>
#include <stdint.h>

/* Unknown parts are empty or 0. */
struct position {
    char *function, *file;
    uint32_t line;
};

/* At least one; with inlining several, innermost first. */
struct positions {
    ARRAY(struct position) list;
};

void positions_free(struct positions *positions);

/* A cache, which processes that ran the same binaries share. A zeroed one is empty. */
struct symbols {
    const char *library_paths; /* the option, or null */
    struct map modules;
    char *first_missing; /* of the binaries that were needed */
    size_t missing_count;
    struct map glob_results; /* a path or name -> which of the lists in libraries.c match it */
    struct map matches;      /* a mangled name -> whether the glob matches it */
};

/* The result lasts as long as the cache. A file with another build id resolves nothing. */
const struct positions *symbols_resolve(struct symbols *symbols, const char *path,
                                        const char *build_id, uint64_t address);

/* As name_matches, but remembered. The glob must be the same in every call. */
bool symbols_name_matches(struct symbols *symbols, const char *glob, const char *mangled);

void symbols_free(struct symbols *symbols);
