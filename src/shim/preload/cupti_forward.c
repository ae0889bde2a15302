/* CUPTI takes one subscriber. These stand in front of its callback API, so that the tracer can
 * serve the program's own subscriber, such as torch.profiler, from its slot. */
#include "shim/preload/preload.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

enum {
    CUPTI_ERROR_NOT_INITIALIZED = 15
};

typedef void cupti_callback(void *user_data, int domain, uint32_t id, const void *data);

static void *look_up_in(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *function = handle ? dlsym(handle, name) : NULL;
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
    const void *marker = dlsym(RTLD_DEFAULT, "cuptiGetVersion");
    if (!marker && dladdr(caller, &module))
        marker = look_up_in(module.dli_fname, "cuptiGetVersion");
    const char *path = marker && dladdr(marker, &module) ? module.dli_fname : NULL;
    if (!path)
        dl_iterate_phdr(find_loaded_cupti, (void *)&path);
    dlerror();
    return path;
}

/* Returns CUPTI's own function if the call is to go there, else null with the result. */
static void *route(const char *name, const void *caller, struct cupti_request request, int *result)
{
    request.library = cupti_of(caller);
    const struct tracer_hooks *tracer =
        request.operation == CUPTI_SUBSCRIBE && request.library ? load_tracer() : loaded_tracer();
    *result = tracer && request.library ? tracer->serve_cupti(&request) : -1;
    if (*result >= 0)
        return NULL;
    *result = CUPTI_ERROR_NOT_INITIALIZED;
    return request.library ? look_up_in(request.library, name) : NULL;
}

#define FORWARD(name, parameters, arguments, ...)                                                  \
    EXPORTED int name parameters;                                                                  \
    int name parameters                                                                            \
    {                                                                                              \
        int result;                                                                                \
        __typeof__(name) *real = (__typeof__(name) *)route(                                        \
            #name, __builtin_return_address(0), (struct cupti_request){__VA_ARGS__}, &result);     \
        return real ? real arguments : result;                                                     \
    }

/* clang-format off */
FORWARD(cuptiSubscribe, (void *out, cupti_callback *callback, void *data), (out, callback, data),
        .operation = CUPTI_SUBSCRIBE, .result = out, .callback = callback, .user_data = data)
FORWARD(cuptiSubscribe_v2, (void *out, cupti_callback *callback, void *data, void *details),
        (out, callback, data, details),
        .operation = CUPTI_SUBSCRIBE, .result = out, .callback = callback, .user_data = data)
FORWARD(cuptiUnsubscribe, (void *subscriber), (subscriber),
        .operation = CUPTI_UNSUBSCRIBE, .subscriber = subscriber)
FORWARD(cuptiEnableCallback, (uint32_t enable, void *subscriber, uint32_t domain, uint32_t id),
        (enable, subscriber, domain, id), .operation = CUPTI_ENABLE_CALLBACK,
        .subscriber = subscriber, .enable = enable, .domain = domain, .id = id)
FORWARD(cuptiEnableDomain, (uint32_t enable, void *subscriber, uint32_t domain),
        (enable, subscriber, domain),
        .operation = CUPTI_ENABLE_DOMAIN, .subscriber = subscriber, .enable = enable, .domain = domain)
FORWARD(cuptiEnableAllDomains, (uint32_t enable, void *subscriber), (enable, subscriber),
        .operation = CUPTI_ENABLE_ALL, .subscriber = subscriber, .enable = enable)
FORWARD(cuptiGetCallbackState, (void *out, void *subscriber, uint32_t domain, uint32_t id),
        (out, subscriber, domain, id), .operation = CUPTI_CALLBACK_STATE, .result = out,
        .subscriber = subscriber, .domain = domain, .id = id)
FORWARD(cuptiFinalize, (void), (), .operation = CUPTI_FINALIZE)
/* clang-format on */
