/* Which of CTest's tests a process belongs to. CTest does not tell its tests their names, so they
 * are known by their commands. */
#pragma once

#include <sys/types.h>

struct ctest_list {
    struct json_object *document; /* null unless the command is ctest, and could list its tests */
};

/* Asks a second ctest, which replaces the log of the last run. So it must come before the first. */
struct ctest_list ctest_list(char **command);
void ctest_list_free(struct ctest_list *list);

/* Null unless exactly one test fits. The name lasts as long as the list. */
const char *ctest_name_of(const struct ctest_list *list, pid_t ctest, pid_t process);
