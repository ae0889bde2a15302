/* profiler CUPTI WHEN: profiles itself through dlsym on that copy of CUPTI, which it loads "early"
 * or "late": before or after CUDA starts. It prints what each call returns, and what it has seen.
 */
#include "kit.h"

#include <cupti.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static void *cupti;
static _Atomic int launches_seen;
static _Atomic bool has_records;

/* A function that this copy lacks is left out. */
#define CALL(name, types, ...)                                                                     \
    if (dlsym(cupti, #name))                                                                       \
    printf(#name " %d\n", ((int(*) types)dlsym(cupti, #name))(__VA_ARGS__))

static void on_callback(void *unused, int domain, unsigned id, const CUpti_CallbackData *data)
{
    (void)unused;
    launches_seen += domain == CUPTI_CB_DOMAIN_DRIVER_API &&
                     id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel &&
                     data->callbackSite == CUPTI_API_EXIT;
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = malloc(*size = 1 << 20);
    *most_records = 0;
}

static void take_buffer(uint8_t *buffer, size_t size, size_t used)
{
    (void)size;
    has_records |= used > 0;
    free(buffer);
}

static void subscribe(void **handle)
{
    struct {
        size_t size, unused[3], allows_others;
    } details = {offsetof(__typeof__(details), allows_others) + sizeof(size_t)};
    if (dlsym(cupti, "cuptiActivityRegisterCallbacks_v2")) {
        CALL(cuptiSubscribe_v2, (void *, void *, void *, void *), (void *)handle,
             (void *)on_callback, NULL, &details);
    } else {
        CALL(cuptiSubscribe, (void *, void *, void *), (void *)handle, (void *)on_callback, NULL);
        CALL(cuptiActivityEnable, (int), CUPTI_ACTIVITY_KIND_MEMSET);
    }
}

int main(int count, char **words)
{
    if (count != 3)
        return 2;
    cupti = strcmp(words[2], "early") == 0 ? dlopen(words[1], RTLD_NOW) : NULL;
    struct place place = primary_place(0);
    go_to(&place);
    INNOCENT(NULL, 0);
    cupti = dlopen(words[1], RTLD_NOW);
    void *handle = NULL;
    unsigned is_enabled = 0;
    subscribe(&handle);
    CALL(cuptiActivityRegisterCallbacks_v2, (void *, void *, void *), handle, (void *)give_buffer,
         (void *)take_buffer);
    CALL(cuptiActivityEnable_v2, (void *, int, void *), handle,
         CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, NULL);
    CALL(cuptiEnableDomain, (int, void *, int), 1, handle, CUPTI_CB_DOMAIN_DRIVER_API);
    CALL(cuptiGetCallbackState, (void *, void *, int, int), &is_enabled, handle,
         CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
    INNOCENT(NULL, 0);
    INNOCENT(NULL, 0);
    TRY(cuCtxSynchronize());
    CALL(cuptiActivityFlushAll, (int), 1);
    CALL(cuptiEnableCallback, (int, void *, int, int), 0, handle, CUPTI_CB_DOMAIN_DRIVER_API, 0);
    CALL(cuptiEnableAllDomains, (int, void *), 0, handle);
    CALL(cuptiUnsubscribe, (void *), handle);
    CALL(cuptiFinalize, (void));
    INNOCENT(NULL, 0);
    TRY(cuCtxSynchronize());
    printf("enabled %u, launches %d, records %d\n", is_enabled, launches_seen, has_records);
}
