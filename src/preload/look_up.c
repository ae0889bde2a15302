/* dlsym, through which a program finds CUPTI, and NVTX finds its tool. */
#include "preload/preload.h"

#include <dlfcn.h>

/* Every glibc has its first version. Asking for one that is missing would call malloc, and a
 * program's own malloc may call dlsym. */
#ifdef __aarch64__
#define FIRST_VERSION "GLIBC_2.17"
#else
#define FIRST_VERSION "GLIBC_2.2.5"
#endif

typedef void *look_up(void *handle, const char *name);

static look_up *next_dlsym(void)
{
    static look_up *_Atomic next;
    if (!next) {
        look_up *in_libc = (look_up *)dlvsym(RTLD_NEXT, "dlsym", FIRST_VERSION);
        next = (look_up *)in_libc(RTLD_NEXT, "dlsym");
    }
    return next;
}

void *plain_dlsym(void *handle, const char *name)
{
    /* Were this call a jump, RTLD_NEXT would count from the caller of the caller. */
    void *volatile found = next_dlsym()(handle, name);
    return found;
}

/* A sanitizer calls dlsym before its own string functions work. */
static bool begins(const char *prefix, const char *name)
{
    for (; *prefix; prefix++)
        if (*name++ != *prefix)
            return false;
    return true;
}

/* glibc tells from the return address where RTLD_NEXT and RTLD_DEFAULT search. So the last call
 * must be a jump, which the build asks for and a test checks. */
EXPORTED void *dlsym(void *handle, const char *name)
{
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT) {
        if (begins("cupti", name))
            return cupti_function_for(next_dlsym()(handle, name), name);
        if (begins("InitializeInjectionNvtx", name))
            return nvtx_function_for(next_dlsym()(handle, name), name);
    }
    return next_dlsym()(handle, name);
}
