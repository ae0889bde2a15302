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

static void *look_up_in(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *function = handle ? plain_dlsym(handle, name) : NULL;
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
    const void *marker = plain_dlsym(RTLD_DEFAULT, "cuptiGetVersion");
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

void *cupti_function_for(void *found, const char *name)
{
    Dl_info module;
    if (!found || !dladdr(found, &module) || !strstr(module.dli_fname, "libcupti.so"))
        return found;
    const struct tracer_hooks *tracer = load_tracer();
    void *function = tracer ? tracer->cupti_function(module.dli_fname, name, false) : NULL;
    dlerror();
    return function ? function : found;
}
