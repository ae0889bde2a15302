/* libcupti.so.13, with its one subscriber slot. */
#include "internal.h"

#include <unistd.h>

enum {
    DOMAINS = 8,
    IDS = STANDIN_IDS
};

static _Atomic(CUpti_CallbackFunc) subscribed;
static void *subscribed_data;
static _Atomic bool enabled[DOMAINS][IDS];

#define NAME(id, name) [id] = #name,

/* clang-format off */
static const char *const NAMES[DOMAINS][IDS] = {
    [CUPTI_CB_DOMAIN_DRIVER_API] = {
#include "driver_names.inc"
        NAME(ID_RECAPTURE, cuStreamBeginRecaptureToGraph)
        NAME(ID_BEGIN_CIG, cuStreamBeginCaptureToCig)
        NAME(ID_END_CIG, cuStreamEndCaptureToCig)
        NAME(ID_FUTURE_CALL, cuFutureCall)
    },
    [CUPTI_CB_DOMAIN_RUNTIME_API] = {
#include "runtime_names.inc"
        NAME(ID_FUTURE_CALL, cudaFutureCall_v14000)
    },
};
/* clang-format on */

static bool attach(void)
{
    if (!standin_attached)
        standin_attached = (void *)&subscribed;
    return standin_attached == (void *)&subscribed;
}

static void deliver(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    CUpti_CallbackFunc callback = subscribed;
    if (callback && enabled[domain][id])
        callback(subscribed_data, domain, id, data);
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    *version = STANDIN_CUPTI_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *userdata)
{
    if (standin_has("cupti-needs-device"))
        return CUPTI_ERROR_NOT_INITIALIZED;
    if (subscribed || standin_has("cupti-taken") || !attach())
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
    if (standin_attached == (void *)&subscribed) {
        standin_hook = NULL;
        subscribed = NULL;
        usleep(standin_has("slow-finalise") ? 50000 : 0);
        standin_attached = standin_has("cupti-holds-on") ? standin_attached : NULL;
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    (void)kind;
    return attach() ? CUPTI_SUCCESS : CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
}

/* As in CUPTI 13.5, it takes only the subscriber's own handle. */
CUptiResult cuptiActivityEnable_v2(CUpti_SubscriberHandle subscriber, int kind, void *settings);
CUptiResult cuptiActivityEnable_v2(CUpti_SubscriberHandle subscriber, int kind, void *settings)
{
    return subscriber == (CUpti_SubscriberHandle)&subscribed ? CUPTI_SUCCESS
                                                             : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
                              CUpti_CallbackDomain domain)
{
    for (int id = 0; id < IDS; id++)
        enabled[domain][id] = enable;
    return subscriber ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableAllDomains(uint32_t enable, CUpti_SubscriberHandle subscriber)
{
    for (int domain = 1; domain < DOMAINS; domain++)
        cuptiEnableDomain(enable, subscriber, domain);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackState(uint32_t *enable, CUpti_SubscriberHandle subscriber,
                                  CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
    *enable = subscriber && enabled[domain][cbid];
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
    if (subscriber != (CUpti_SubscriberHandle)&subscribed || cbid >= IDS)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (cbid == 0 && !enable)
        return cuptiEnableDomain(enable, subscriber, domain);
    /* As a CUPTI that is newer than the driver does. */
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && cbid == CUPTI_DRIVER_TRACE_CBID_cuMulticastCreate)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (standin_has("cupti-refuses") && cbid == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx)
        return CUPTI_ERROR_UNKNOWN;
    enabled[domain][cbid] = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name)
{
    *name = cbid < IDS ? NAMES[domain][cbid] : NULL;
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}
