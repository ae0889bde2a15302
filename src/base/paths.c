#include "base/paths.h"

#include "base/alloc.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int make_folders(const char *path)
{
    char *partial = alloc_string(path);
    for (char *slash = partial; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(partial, 0777);
        *slash = '/';
    }
    free(partial);
    int error = mkdir(path, 0777) == 0 ? 0 : errno;
    struct stat status;
    if (error && stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
    return error;
}

char *absolute_path(const char *path)
{
    char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
    char *absolute = here ? alloc_format("%s/%s", here, path) : alloc_string(path);
    free(here);
    return absolute;
}

char *path_tidied(const char *path)
{
    if (*path != '/')
        return alloc_string(starts_with(path, "./") ? path + 2 : path);
    struct text tidy = {0};
    while (*path) {
        size_t length = strcspn(path, "/");
        const char *last = strrchr(text_string(&tidy), '/');
        if (length == 2 && starts_with(path, "..") && last)
            text_truncate(&tidy, (size_t)(last - tidy.bytes));
        else if (length && !(length == 1 && *path == '.'))
            text_format(&tidy, "/%.*s", (int)length, path);
        path += length + (path[length] == '/');
    }
    return text_take(&tidy);
}
