/* libcupti.so.13, with its one subscriber slot. */
#include "internal.h"

enum {
    DOMAINS = 8,
    IDS = 1024
};

static _Atomic(CUpti_CallbackFunc) subscribed;
static void *subscribed_data;
static _Atomic bool enabled[DOMAINS][IDS];

#define DRIVER(name) [CUPTI_DRIVER_TRACE_CBID_##name] = #name
#define RUNTIME(name) [CUPTI_RUNTIME_TRACE_CBID_##name] = #name

static const char *const NAMES[DOMAINS][IDS] = {
    [CUPTI_CB_DOMAIN_DRIVER_API] = {DRIVER(cuLaunchKernel), DRIVER(cuCtxSynchronize),
                                    DRIVER(cuCtxDestroy_v2), DRIVER(cuMemAlloc_v2),
                                    DRIVER(cuMemFree_v2)},
    [CUPTI_CB_DOMAIN_RUNTIME_API] = {RUNTIME(cudaLaunchKernel_v7000),
                                     RUNTIME(cudaDeviceSynchronize_v3020),
                                     RUNTIME(cudaMalloc_v3020), RUNTIME(cudaFree_v3020),
                                     RUNTIME(cudaGetLastError_v3020),
                                     RUNTIME(cudaDeviceReset_v3020)},
};

static void deliver(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    if (enabled[domain][id])
        subscribed(subscribed_data, domain, id, data);
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    *version = CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *userdata)
{
    if (subscribed || standin_has("cupti-taken"))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscribed_data = userdata;
    subscribed = callback;
    standin_hook = deliver;
    *subscriber = (CUpti_SubscriberHandle)&subscribed;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
    (void)subscriber;
    standin_hook = NULL;
    subscribed = NULL;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void)
{
    standin_hook = NULL;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
    if (subscriber != (CUpti_SubscriberHandle)&subscribed || cbid >= IDS)
        return CUPTI_ERROR_INVALID_PARAMETER;
    enabled[domain][cbid] = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name)
{
    *name = cbid < IDS ? NAMES[domain][cbid] : NULL;
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}
