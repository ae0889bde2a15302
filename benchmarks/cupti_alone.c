/* An injected library that subscribes to launches and does nothing: CUPTI's own cost. */
#include <cupti.h>
#include <dlfcn.h>
#include <stdlib.h>

static void ignore(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                   const void *details)
{
    (void)data;
    (void)domain;
    (void)id;
    (void)details;
}

__attribute__((visibility("default"))) int InitializeInjection(void);
int InitializeInjection(void)
{
    void *cupti = dlopen(getenv("CUPTI_LIBRARY"), RTLD_LAZY);
    __typeof__(cuptiSubscribe) *subscribe = (__typeof__(subscribe))dlsym(cupti, "cuptiSubscribe");
    __typeof__(cuptiEnableCallback) *enable =
        (__typeof__(enable))dlsym(cupti, "cuptiEnableCallback");
    CUpti_SubscriberHandle handle;
    if (!subscribe || !enable || subscribe(&handle, ignore, NULL) != CUPTI_SUCCESS)
        abort();
    enable(1, handle, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
    enable(1, handle, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000);
    return 1;
}
