#pragma once

/* Like `mkdir -p`. Returns 0 or an errno value. */
int make_folders(const char *path);

/* The caller frees the result, which stays valid after a change of directory. */
char *absolute_path(const char *path);

/* Drops "." and resolves ".." as text: the file need not exist on this machine. The caller frees
 * it. */
char *path_tidied(const char *path);
