/* CUPTI takes one subscriber, and only one copy of it can be attached. The program's profiler
 * reaches CUPTI through these, whether it is linked to it or uses dlsym, so that the tracer can
 * serve it from its own slot and copy. */
#include "preload/preload.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

enum {
    CUPTI_ERROR_NOT_INITIALIZED = 15
};

typedef void *look_up(void *handle, const char *name);

static look_up *next_dlsym(void)
{
    static look_up *_Atomic next;
    if (!next) {
        look_up *in_libc = (look_up *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
        in_libc = in_libc ? in_libc : (look_up *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
        next = (look_up *)in_libc(RTLD_NEXT, "dlsym");
    }
    return next;
}

static void *look_up_in(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *function = handle ? next_dlsym()(handle, name) : NULL;
    if (handle)
        dlclose(handle);
    return function;
}

static int find_loaded_cupti(struct dl_phdr_info *module, size_t size, void *path)
{
    (void)size;
    if (strstr(module->dlpi_name, "/libcupti.so"))
        *(const char **)path = module->dlpi_name;
    return 0;
}

/* RTLD_NEXT cannot see a CUPTI that was loaded locally, as Python's extension modules do. */
static const char *cupti_of(const void *caller)
{
    Dl_info module;
    const void *marker = next_dlsym()(RTLD_DEFAULT, "cuptiGetVersion");
    if (!marker && dladdr(caller, &module))
        marker = look_up_in(module.dli_fname, "cuptiGetVersion");
    const char *path = marker && dladdr(marker, &module) ? module.dli_fname : NULL;
    if (!path)
        dl_iterate_phdr(find_loaded_cupti, (void *)&path);
    return path;
}

static void *route(const char *name, const void *caller)
{
    const char *library = cupti_of(caller);
    const struct tracer_hooks *tracer = library ? load_tracer() : NULL;
    void *function = tracer ? tracer->cupti_function(library, name, true) : NULL;
    if (library && !function)
        function = look_up_in(library, name);
    dlerror();
    return function;
}

#define FORWARD(name, parameters, arguments)                                                       \
    EXPORTED int name parameters;                                                                  \
    int name parameters                                                                            \
    {                                                                                              \
        __typeof__(name) *real = (__typeof__(name) *)route(#name, __builtin_return_address(0));    \
        return real ? real arguments : CUPTI_ERROR_NOT_INITIALIZED;                                \
    }

/* clang-format off */
FORWARD(cuptiSubscribe, (void *out, void *callback, void *data), (out, callback, data))
FORWARD(cuptiSubscribe_v2, (void *out, void *callback, void *data, void *details),
        (out, callback, data, details))
FORWARD(cuptiUnsubscribe, (void *subscriber), (subscriber))
FORWARD(cuptiEnableCallback, (uint32_t enable, void *subscriber, uint32_t domain, uint32_t id),
        (enable, subscriber, domain, id))
FORWARD(cuptiEnableDomain, (uint32_t enable, void *subscriber, uint32_t domain),
        (enable, subscriber, domain))
FORWARD(cuptiEnableAllDomains, (uint32_t enable, void *subscriber), (enable, subscriber))
FORWARD(cuptiGetCallbackState, (void *out, void *subscriber, uint32_t domain, uint32_t id),
        (out, subscriber, domain, id))
FORWARD(cuptiFinalize, (void), ())
/* clang-format on */

/* A sanitizer calls dlsym before its own string functions work. */
static bool names_cupti_function(const char *name)
{
    for (const char *letter = "cupti"; *letter; letter++)
        if (*name++ != *letter)
            return false;
    return true;
}

__attribute__((noinline)) static void *look_up_cupti_function(void *handle, const char *name)
{
    void *own = next_dlsym()(handle, name);
    Dl_info module;
    if (!own || !dladdr(own, &module) || !strstr(module.dli_fname, "libcupti.so"))
        return own;
    const struct tracer_hooks *tracer = load_tracer();
    void *function = tracer ? tracer->cupti_function(module.dli_fname, name, false) : NULL;
    dlerror();
    return function ? function : own;
}

/* glibc tells from the return address where RTLD_NEXT and RTLD_DEFAULT search. So the last call
 * must be a jump, which the build asks for and a test checks. */
EXPORTED void *dlsym(void *handle, const char *name)
{
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT && names_cupti_function(name))
        return look_up_cupti_function(handle, name);
    return next_dlsym()(handle, name);
}
