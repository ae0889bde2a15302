#include "cuda/driver.h"

#include <dlfcn.h>
#include <stddef.h>

struct driver driver;

static CUresult not_supported(void)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

static void *look_up(void *library, const char *name)
{
    void *function = dlsym(library, name);
    return function ? function : (void *)not_supported;
}

void *driver_bind(enum driver_loading loading)
{
    static void *library;
    if (library)
        return library;
    library =
        dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL | (loading == DRIVER_LOAD ? 0 : RTLD_NOLOAD));
#define BIND(name, suffix, parameters)                                                             \
    driver.name = (__typeof__(driver.name))look_up(library, #name suffix);
    if (library) {
        DRIVER_FUNCTIONS(BIND)
    }
    dlerror();
    return library;
}

unsigned driver_version(void)
{
    int version = 0;
    return driver.cuDriverGetVersion(&version) == CUDA_SUCCESS ? (unsigned)version : 0;
}
