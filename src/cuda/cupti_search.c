/* Whichever libcupti.so.N is loaded first answers every later request for that name. So the
 * application's own copy comes before the toolkit's, even if it is not loaded yet. */
#include "cuda/cupti_search.h"

#include "base/text.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    OLDEST_MAJOR = 12,
    ASSUMED_MAJOR = 13
};

struct search {
    struct cupti_candidates found;
    ARRAY(char *) modules;
    unsigned major;
};

static void add(struct search *search, const char *path)
{
    FOR_EACH (known, &search->found.paths)
        if (strcmp(*known, path) == 0)
            return;
    ARRAY_APPEND(&search->found.paths, alloc_string(path));
}

/* The first `length` bytes of `root` are a plain path, and `below` is a glob. */
static void add_below(struct search *search, const char *root, size_t length, const char *below)
{
    struct text pattern = {0};
    for (size_t i = 0; i < length; i++)
        text_format(&pattern, strchr("*?[{}\\", root[i]) ? "\\%c" : "%c", root[i]);
    text_format(&pattern, "%s/libcupti.so.%u", below, search->major);
    glob_t matches;
    if (glob(pattern.bytes, GLOB_BRACE, NULL, &matches) == 0)
        for (size_t i = 0; i < matches.gl_pathc; i++)
            add(search, matches.gl_pathv[i]);
    globfree(&matches);
    text_free(&pattern);
}

static void add_below_variable(struct search *search, const char *variable, const char *below)
{
    for (const char *root = getenv(variable); root && *root;) {
        size_t length = strcspn(root, ":");
        if (length)
            add_below(search, root, length, below);
        root += length + (root[length] == ':');
    }
}

#define IN_PACKAGES "/nvidia/{cu*,cuda_cupti}/lib"
#define IN_PREFIX "/lib/python3*/site-packages" IN_PACKAGES
#define IN_TOOLKIT "/{lib64,lib,extras/CUPTI/lib64,targets/*/lib}"

static void add_wheels(struct search *search)
{
    FOR_EACH (module, &search->modules) {
        const char *packages = strstr(*module, "-packages/");
        if (packages)
            add_below(search, *module, (size_t)(packages - *module) + strlen("-packages"),
                      IN_PACKAGES);
    }
    add_below_variable(search, "PYTHONPATH", IN_PACKAGES);
    add_below_variable(search, "VIRTUAL_ENV", IN_PREFIX);
    add_below_variable(search, "CONDA_PREFIX", IN_PREFIX);
}

static void add_toolkits(struct search *search)
{
    FOR_EACH (module, &search->modules)
        if (starts_with(file_name_of(*module), "libcudart.so"))
            add_below(search, *module, (size_t)(file_name_of(*module) - *module),
                      "{.,../extras/CUPTI/lib64}");
    char *name = alloc_format("libcupti.so.%u", search->major);
    add(search, name);
    free(name);
    add_below_variable(search, "CUDA_HOME", IN_TOOLKIT);
    add_below_variable(search, "CUDA_PATH", IN_TOOLKIT);
    add_below_variable(search, "CONDA_PREFIX", IN_TOOLKIT);
    add_below(search, "", 0, "/{usr/local,opt}/cuda*" IN_TOOLKIT);
}

static int list_module(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    /* A failed allocation must not jump out from under the loader's lock. */
    char *name =
        search->modules.count < search->modules.capacity ? strdup(module->dlpi_name) : NULL;
    if (name)
        search->modules.items[search->modules.count++] = name;
    return 0;
}

unsigned cupti_version(void *library)
{
    int (*get)(uint32_t *) =
        library ? (int (*)(uint32_t *))dlsym(library, "cuptiGetVersion") : NULL;
    uint32_t version = 0;
    return get && get(&version) == 0 ? version : 0;
}

/* Before CUDA 13, the version counted releases. */
unsigned cupti_major(unsigned version)
{
    enum {
        FIRST_OF_CUDA_12 = 18
    };
    return version >= 130000             ? version / 10000
           : version >= FIRST_OF_CUDA_12 ? 12
           : version                     ? 11
                                         : 0;
}

static unsigned version_of_loaded(const char *path)
{
    void *library = starts_with(file_name_of(path), "libcupti.so")
                        ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    unsigned version = cupti_version(library);
    if (library)
        dlclose(library);
    return version;
}

static int newest_first(const void *left, const void *right)
{
    unsigned a = version_of_loaded(*(char *const *)left),
             b = version_of_loaded(*(char *const *)right);
    return (a < b) - (a > b);
}

/* A program that is linked to an older copy, and so names its version, can use no other. */
static void add_loaded(struct search *search, unsigned least_major)
{
    FOR_EACH (module, &search->modules) {
        const char *name = file_name_of(*module);
        if (starts_with(name, "libcupti.so.") ||
            (strcmp(name, "libcupti.so") == 0 &&
             cupti_major(version_of_loaded(*module)) >= least_major))
            add(search, *module);
    }
}

struct cupti_candidates cupti_candidates(const char *chosen, unsigned driver_version)
{
    enum {
        MOST_MODULES = 8192
    };
    struct search search = {0};
    if (chosen) {
        add(&search, chosen);
        return search.found;
    }
    search.modules.items = alloc_zeroed(MOST_MODULES * sizeof(char *));
    search.modules.capacity = MOST_MODULES;
    dl_iterate_phdr(list_module, &search);

    /* CUPTI needs a driver of at least its own major version, and misses a newer driver's calls. */
    unsigned newest = driver_version / 1000 >= OLDEST_MAJOR ? driver_version / 1000 : ASSUMED_MAJOR;
    for (search.major = newest; search.major >= OLDEST_MAJOR; search.major--) {
        add_loaded(&search, search.major);
        if (search.major == newest && search.found.paths.count)
            qsort((void *)search.found.paths.items, search.found.paths.count, sizeof(char *),
                  newest_first);
        add_wheels(&search);
        add_toolkits(&search);
    }
    FOR_EACH (module, &search.modules)
        free(*module);
    ARRAY_FREE(&search.modules);
    return search.found;
}

void cupti_candidates_free(struct cupti_candidates *candidates)
{
    FOR_EACH (path, &candidates->paths)
        free(*path);
    ARRAY_FREE(&candidates->paths);
}
