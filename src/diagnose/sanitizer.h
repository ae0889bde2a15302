/* The compute-sanitizer options that instrument only a fault's suspects. */
#pragma once

#include "diagnose/diagnosis.h"

struct words {
    ARRAY(char *) list;
};

/* Empty if no suspect is a kernel with a known name. Free it with words_free. */
struct words sanitizer_options(const struct catalog *catalog, const struct finding *finding);
void words_free(struct words *words);

/* The whole command, quoted for a shell. The caller frees it. Null if there are no options. */
char *sanitizer_command(const struct catalog *catalog, const struct finding *finding);
