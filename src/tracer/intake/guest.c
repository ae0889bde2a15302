#include "tracer/intake/guest.h"

#include "base/array.h"
#include "tracer/guard/guard.h"
#include "tracer/intake/subscription.h"

#include <dlfcn.h>
#include <string.h>

struct guest_call {
    CUpti_SubscriberHandle handle;
    uint32_t first_domain, last_domain, first_id, last_id;
    bool enables, leaves;
    CUptiResult result;
};

static void serve(void *argument)
{
    struct guest_call *call = argument;
    bool is_single = call->first_id == call->last_id;
    lock_take_without_limit(&subscription_lock);
    call->result = call->handle == subscription_handle() && call->first_domain < CALLBACK_DOMAINS
                       ? CUPTI_SUCCESS
                       : CUPTI_ERROR_INVALID_PARAMETER;
    for (uint32_t domain = call->first_domain; !call->result && domain <= call->last_domain;
         domain++) {
        if (is_single)
            call->result = subscription_want_for_guest(domain, call->first_id, call->enables);
        for (uint32_t id = call->first_id; !is_single && id <= call->last_id; id++)
            if (call->enables != subscription_guest_wants(domain, id))
                subscription_want_for_guest(domain, id, call->enables);
    }
    if (call->leaves && !call->result)
        subscription_dismiss_guest();
    lock_release(&subscription_lock);
}

static CUptiResult ask(struct guest_call call)
{
    guarded(serve, &call);
    return call.result;
}

static CUptiResult guest_subscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                                   void *user_data)
{
    if (!handle)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (!subscription_admit_guest(callback, user_data))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    *handle = subscription_handle();
    return CUPTI_SUCCESS;
}

static CUptiResult guest_enable_domain(uint32_t enable, CUpti_SubscriberHandle handle,
                                       uint32_t domain)
{
    return ask((struct guest_call){handle, domain, domain, 1, CALLBACK_IDS - 1, .enables = enable});
}

/* Proton also names id 0, which is no callback. Turning that off would stop its whole domain. */
static CUptiResult guest_enable(uint32_t enable, CUpti_SubscriberHandle handle, uint32_t domain,
                                uint32_t id)
{
    return id ? ask((struct guest_call){handle, domain, domain, id, id, .enables = enable})
              : CUPTI_SUCCESS;
}

static CUptiResult guest_enable_all(uint32_t enable, CUpti_SubscriberHandle handle)
{
    return ask((struct guest_call){handle, 1, CALLBACK_DOMAINS - 1, 1, CALLBACK_IDS - 1,
                                   .enables = enable});
}

static CUptiResult guest_unsubscribe(CUpti_SubscriberHandle handle)
{
    return ask(
        (struct guest_call){handle, 1, CALLBACK_DOMAINS - 1, 1, CALLBACK_IDS - 1, .leaves = true});
}

/* Finalising would detach the tracer too. */
static CUptiResult guest_finalize(void)
{
    return guest_unsubscribe(subscription_handle());
}

static CUptiResult guest_state(uint32_t *enabled, CUpti_SubscriberHandle handle, uint32_t domain,
                               uint32_t id)
{
    if (!enabled || handle != subscription_handle() || domain >= CALLBACK_DOMAINS ||
        id >= CALLBACK_IDS)
        return CUPTI_ERROR_INVALID_PARAMETER;
    *enabled = subscription_guest_wants(domain, id);
    return CUPTI_SUCCESS;
}

static const struct {
    const char *name;
    void *function;
} GUEST_FUNCTIONS[] = {
    {"cuptiSubscribe", (void *)guest_subscribe},
    {"cuptiSubscribe_v2", (void *)guest_subscribe},
    {"cuptiUnsubscribe", (void *)guest_unsubscribe},
    {"cuptiEnableCallback", (void *)guest_enable},
    {"cuptiEnableDomain", (void *)guest_enable_domain},
    {"cuptiEnableAllDomains", (void *)guest_enable_all},
    {"cuptiGetCallbackState", (void *)guest_state},
    {"cuptiFinalize", (void *)guest_finalize},
};

void *guest_function(const char *path, const char *name, bool is_linked)
{
    void *library = subscription_library_for(path, name, is_linked);
    for (size_t i = 0; library && i < COUNT_OF(GUEST_FUNCTIONS); i++)
        if (strcmp(GUEST_FUNCTIONS[i].name, name) == 0)
            return GUEST_FUNCTIONS[i].function;
    return library ? dlsym(library, name) : NULL;
}
