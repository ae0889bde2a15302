#include "shim/subscription.h"

#include "base/text.h"
#include "shim/cupti_search.h"
#include "shim/door.h"
#include "shim/driver.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

enum {
    FOR_OWNER = 1,
    FOR_GUEST = 2
};

struct cupti {
    void *library;
    CUpti_SubscriberHandle handle;
    __typeof__(cuptiUnsubscribe) *unsubscribe;
    __typeof__(cuptiEnableCallback) *enable;
    __typeof__(cuptiGetCallbackName) *name_of;
};

static struct cupti cupti;
static const struct subscriber *_Atomic owner;
static _Atomic uint8_t wanted[CALLBACK_DOMAINS][CALLBACK_IDS];

static struct {
    void (*_Atomic callback)(void *, int, uint32_t, const void *);
    void *_Atomic user_data;
} guest;

static void dispatch(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                     const void *data)
{
    (void)unused;
    if ((unsigned)domain >= CALLBACK_DOMAINS || id >= CALLBACK_IDS)
        return;
    uint8_t receivers = atomic_load_explicit(&wanted[domain][id], memory_order_acquire);
    if (receivers & FOR_OWNER)
        owner->receive(domain, id, data);
    __typeof__(*guest.callback) *callback = receivers & FOR_GUEST ? guest.callback : NULL;
    if (callback && (!inside_tracer() || domain == CUPTI_CB_DOMAIN_RESOURCE))
        callback(guest.user_data, domain, id, data);
}

static CUptiResult set_wanted(uint32_t domain, uint32_t id, uint8_t receiver, bool on)
{
    if (domain >= CALLBACK_DOMAINS || id >= CALLBACK_IDS)
        return CUPTI_ERROR_INVALID_PARAMETER;
    uint8_t others = wanted[domain][id] & (uint8_t)~receiver;
    uint8_t now = on ? others | receiver : others;
    wanted[domain][id] = now;
    CUptiResult result = cupti.enable(now != 0, cupti.handle, (CUpti_CallbackDomain)domain, id);
    if (result != CUPTI_SUCCESS)
        wanted[domain][id] = 0;
    return result;
}

void subscription_want(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool on)
{
    set_wanted(domain, id, FOR_OWNER, on);
}

static void enable_owner(void)
{
    for (int domain = CUPTI_CB_DOMAIN_DRIVER_API; domain <= CUPTI_CB_DOMAIN_RESOURCE; domain++) {
        for (CUpti_CallbackId id = 1; id < CALLBACK_IDS; id++) {
            const char *name = NULL;
            bool is_api = domain != CUPTI_CB_DOMAIN_RESOURCE;
            if (is_api && (cupti.name_of(domain, id, &name) != CUPTI_SUCCESS || !name))
                continue;
            if (owner->choose(domain, id, name))
                set_wanted((uint32_t)domain, id, FOR_OWNER, true);
        }
    }
}

struct refusal {
    CUptiResult result;
    char holder[64];
};

/* The parameters of cuptiSubscribe_v2, which CUPTI 12 lacks. */
struct subscriber_names {
    size_t size;
    const char *own;
    char *holder;
    size_t holder_size;
};

static bool subscribe_to(void *library, struct refusal *refusal)
{
    struct cupti loaded = {.library = library};
    __typeof__(cuptiSubscribe) *subscribe = (__typeof__(subscribe))dlsym(library, "cuptiSubscribe");
    CUptiResult (*subscribe_named)(CUpti_SubscriberHandle *, CUpti_CallbackFunc, void *, void *) =
        (__typeof__(subscribe_named))dlsym(library, "cuptiSubscribe_v2");
    loaded.unsubscribe = (__typeof__(loaded.unsubscribe))dlsym(library, "cuptiUnsubscribe");
    loaded.enable = (__typeof__(loaded.enable))dlsym(library, "cuptiEnableCallback");
    loaded.name_of = (__typeof__(loaded.name_of))dlsym(library, "cuptiGetCallbackName");
    dlerror();
    refusal->result = CUPTI_ERROR_NOT_COMPATIBLE;
    if (!subscribe || !loaded.unsubscribe || !loaded.enable || !loaded.name_of)
        return false;

    struct subscriber_names names = {sizeof names, "launchtrace", refusal->holder,
                                     sizeof refusal->holder};
    refusal->result = subscribe_named ? subscribe_named(&loaded.handle, dispatch, NULL, &names)
                                      : subscribe(&loaded.handle, dispatch, NULL);
    if (refusal->result == CUPTI_SUCCESS)
        cupti = loaded;
    return refusal->result == CUPTI_SUCCESS;
}

static char *subscribe_to_first_usable(const char **help)
{
    struct cupti_candidates candidates = cupti_candidates(tracer_options.cupti, driver_version());
    char *problem = NULL;
    *help = tracer_options.cupti ? CHOSEN_CUPTI_HELP : CUPTI_HELP;
    FOR_EACH (path, &candidates.paths) {
        struct refusal refusal = {0};
        void *library = dlopen(*path, RTLD_LAZY | RTLD_LOCAL);
        const char *load_error = dlerror();
        if (library && subscribe_to(library, &refusal))
            break;
        if (refusal.result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
            free(problem);
            problem = alloc_format("CUPTI takes one subscriber, and %.63s holds it",
                                   refusal.holder[0] ? refusal.holder : "another tool or library");
            *help = "run without the other profiler, debugger or sanitizer";
            break;
        }
        if (!problem && library)
            problem =
                alloc_format("the CUPTI in %s cannot be used: error %d", *path, refusal.result);
        else if (!problem && tracer_options.cupti)
            problem = alloc_format("CUPTI cannot be loaded: %s", load_error);
    }
    cupti_candidates_free(&candidates);
    if (!cupti.library)
        return problem ? problem : alloc_string("CUPTI, which launchtrace needs, was not found");
    free(problem);
    return NULL;
}

char *subscription_start(const struct subscriber *subscriber, const char **help)
{
    char *problem = cupti.library ? NULL : subscribe_to_first_usable(help);
    if (!problem) {
        owner = subscriber;
        enable_owner();
    }
    return problem;
}

/* Two copies of CUPTI cannot both be attached, and the program's other calls go to its own. */
static bool move_to(const char *path)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    struct cupti before = cupti;
    if (!library || library == before.library)
        return library;
    if (before.library) {
        before.unsubscribe(before.handle);
        CUptiResult (*finalize)(void) =
            (CUptiResult(*)(void))dlsym(before.library, "cuptiFinalize");
        if (finalize)
            finalize();
    }
    struct refusal refusal = {0};
    bool moved = subscribe_to(library, &refusal);
    if ((moved || (before.library && subscribe_to(before.library, &refusal))) && owner)
        enable_owner();
    return moved;
}

static void set_guest_domains(uint32_t first, uint32_t last, bool on)
{
    for (uint32_t domain = first; domain <= last && domain < CALLBACK_DOMAINS; domain++)
        for (uint32_t id = 1; id < CALLBACK_IDS; id++)
            if (on != ((wanted[domain][id] & FOR_GUEST) != 0))
                set_wanted(domain, id, FOR_GUEST, on);
}

static int admit_guest(const struct cupti_request *request)
{
    if (!request->result || !request->callback || !move_to(request->library))
        return -1;
    if (guest.callback)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    guest.user_data = request->user_data;
    guest.callback = request->callback;
    *(void **)request->result = (void *)&guest;
    return CUPTI_SUCCESS;
}

int subscription_serve(const struct cupti_request *request)
{
    if (request->operation == CUPTI_SUBSCRIBE)
        return admit_guest(request);
    if (!cupti.library || (request->operation != CUPTI_FINALIZE && request->subscriber != &guest))
        return -1;
    switch (request->operation) {
    case CUPTI_ENABLE_CALLBACK:
        return (int)set_wanted(request->domain, request->id, FOR_GUEST, request->enable);
    case CUPTI_ENABLE_DOMAIN:
        set_guest_domains(request->domain, request->domain, request->enable);
        return CUPTI_SUCCESS;
    case CUPTI_ENABLE_ALL:
        set_guest_domains(1, CALLBACK_DOMAINS, request->enable);
        return CUPTI_SUCCESS;
    case CUPTI_CALLBACK_STATE:
        if (!request->result || request->domain >= CALLBACK_DOMAINS || request->id >= CALLBACK_IDS)
            return CUPTI_ERROR_INVALID_PARAMETER;
        *(uint32_t *)request->result = (wanted[request->domain][request->id] & FOR_GUEST) != 0;
        return CUPTI_SUCCESS;
    default:
        /* Finalising would detach the tracer too, so for the guest it only ends its subscription.
         */
        set_guest_domains(1, CALLBACK_DOMAINS, false);
        guest.callback = NULL;
        return CUPTI_SUCCESS;
    }
}
