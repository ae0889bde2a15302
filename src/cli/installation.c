#include "cli/installation.h"

#include "base/alloc.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *library_folder(void)
{
    char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return NULL;
    char *near = alloc_format("%.*s" LIBRARY_FOLDER_FROM_BIN "/libtrace.so",
                              (int)(file_name_of(self) - self), self);
    char *folder = realpath(near, NULL);
    if (folder)
        *strrchr(folder, '/') = '\0';
    free(near);
    free(self);
    return folder;
}

static char *find_in(const char *folders, const char *program)
{
    while (folders && *folders) {
        int length = (int)strcspn(folders, ":");
        char *path = alloc_format("%.*s/%s", length, folders, program);
        if (length && access(path, X_OK) == 0)
            return path;
        free(path);
        folders += length + (folders[length] == ':');
    }
    return NULL;
}

char *find_sanitizer(void)
{
    char *path = find_in(getenv("PATH"), "compute-sanitizer");
    if (!path)
        path = find_in(getenv("CUDA_HOME"), "bin/compute-sanitizer");
    return path ? path : find_in("/usr/local/cuda", "bin/compute-sanitizer");
}
