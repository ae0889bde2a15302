/* C++ names, as people read them. The caller frees every string. */
#pragma once

#include <stdbool.h>

/* "void ns::fill<int>(int*, int)" becomes "ns::fill<int>(int*, int)". Other names stay. */
char *name_demangled(const char *mangled);

/* "ns::fill<int>" */
char *name_without_parameters(const char *mangled);

/* Folds the innermost template arguments and parameters of a demangled name into "...", until it
 * fits on a line. The functor among them stays. */
char *name_shortened(const char *demangled);

/* Likewise, to fit inside a sentence. */
char *name_of_type(const char *type);

/* "fill", from any demangled form. */
char *name_identifier(const char *demangled);

/* Whether the glob matches the name in any of the forms above, or mangled, in any letter case. */
bool name_matches(const char *glob, const char *mangled);

/* "copy" for WORK_COPY. Not to be freed. */
const char *work_noun(unsigned kind);
