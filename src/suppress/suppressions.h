/* Findings that a project has accepted. docs/suppressions.md describes the file. */
#pragma once

#include "diagnose/finding.h"
#include "options/options.h"
#include "symbols/frames.h"

enum condition_key {
    KEY_KIND,
    KEY_ERROR,
    KEY_CALL,
    KEY_KERNEL,
    KEY_FUNCTION,
    KEY_FILE,
    KEY_LABEL
};

struct condition {
    enum condition_key key;
    char *glob;
};

struct suppression {
    char *name;
    const char *source; /* the file's path; null for a built-in entry */
    unsigned line;
    ARRAY(struct condition) conditions;
    bool used;
};

/* A zeroed set is empty. */
struct suppressions {
    ARRAY(struct suppression) entries;
};

extern const char BUILTIN_SUPPRESSIONS[];

/* Reads the built-in entries and the file, as the options say. A file with a wrong line adds no
 * entry, and a line to `problems` for each wrong one. */
bool suppressions_load(struct suppressions *set, const struct options *options,
                       struct text *problems);

/* As above, from bytes. `source` must outlast the set. */
bool suppressions_parse(struct suppressions *set, const char *source, const char *bytes,
                        size_t size, struct text *problems);

void suppressions_free(struct suppressions *set);

/* Marks every entry that accepts the finding as used, and returns the first, or null. */
const struct suppression *suppressions_match(struct suppressions *set, const struct view *view,
                                             const struct finding *finding);

/* Adds an entry that accepts the finding. */
void suppression_generate(struct text *out, const struct view *view, const struct finding *finding);
