#include "tracer/intake/subscription.h"

#include "base/text.h"
#include "cuda/cupti_search.h"
#include "cuda/driver.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/doubt.h"
#include "tracer/model/threads.h"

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
    _Atomic CUpti_CallbackFunc callback;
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
    CUpti_CallbackFunc callback = receivers & FOR_GUEST ? guest.callback : NULL;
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
        wanted[domain][id] = others;
    return result;
}

void subscription_want(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool on)
{
    set_wanted(domain, id, FOR_OWNER, on);
}

/* A CUPTI that is newer than the driver refuses the calls that the driver lacks. Any work of the
 * runtime's goes through the driver. */
static bool is_needed(int domain, const char *name)
{
    bool needed =
        domain == CUPTI_CB_DOMAIN_RESOURCE ||
        (domain == CUPTI_CB_DOMAIN_DRIVER_API && dlsym(driver_bind(DRIVER_IF_LOADED), name));
    dlerror();
    return needed;
}

/* Returns null, or the reason why calls would go unseen, which the caller frees. */
static char *enable_owner(void)
{
    for (int domain = CUPTI_CB_DOMAIN_DRIVER_API; domain <= CUPTI_CB_DOMAIN_RESOURCE; domain++) {
        for (CUpti_CallbackId id = 1; id < CALLBACK_IDS; id++) {
            const char *name = NULL;
            bool is_api = domain != CUPTI_CB_DOMAIN_RESOURCE;
            if (is_api && (cupti.name_of(domain, id, &name) != CUPTI_SUCCESS || !name))
                continue;
            if (owner->choose(domain, id, name) &&
                set_wanted((uint32_t)domain, id, FOR_OWNER, true) && is_needed(domain, name))
                return alloc_format("CUPTI refuses to tell of %s",
                                    name ? name : "contexts and graphs");
        }
    }
    return wanted[CUPTI_CB_DOMAIN_DRIVER_API][CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel] & FOR_OWNER
               ? NULL
               : alloc_string("CUPTI does not name the driver's calls");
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
    bool is_held = false;
    *help = tracer_options.cupti ? CHOSEN_CUPTI_HELP : CUPTI_HELP;
    FOR_EACH (path, &candidates.paths) {
        struct refusal refusal = {0};
        /* The holder may be another of the program's copies, which would then take us in. */
        void *library = dlopen(*path, RTLD_LAZY | RTLD_LOCAL | (is_held ? RTLD_NOLOAD : 0));
        const char *load_error = dlerror();
        if (library && subscribe_to(library, &refusal))
            break;
        if (refusal.result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
            free(problem);
            problem = alloc_format("CUPTI takes one subscriber, and %.63s holds it",
                                   refusal.holder[0] ? refusal.holder : "another tool or library");
            *help = "run without the other profiler, debugger or sanitizer";
            is_held = true;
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
    if (problem)
        return problem;
    owner = subscriber;
    *help = CUPTI_HELP;
    return enable_owner();
}

char *subscription_blind_spot(void)
{
    unsigned major = cupti_major(cupti_version(cupti.library)),
             driver_major = driver_version() / 1000;
    return major && major < driver_major
               ? alloc_format(
                     "CUPTI is of CUDA %u and the driver of CUDA %u, so calls that are new in "
                     "CUDA %u go unseen; a program that was built with it needs its CUPTI",
                     major, driver_major, driver_major)
               : NULL;
}

static bool subscribe_in_place_of(void *library, struct cupti before)
{
    before.unsubscribe(before.handle);
    CUptiResult (*finalize)(void) = (CUptiResult(*)(void))dlsym(before.library, "cuptiFinalize");
    if (finalize)
        finalize();
    struct refusal refusal = {0};
    return subscribe_to(library, &refusal) || subscribe_to(before.library, &refusal);
}

static void note_move(void *wanted_library, const char *path, char *problem, bool others_ran)
{
    if (problem || others_ran) {
        doubt_model();
        record_not_traced(
            problem
                ? problem
                : "other threads ran unseen while the tracer moved to the program's copy of CUPTI",
            "point the cupti option at the program's copy");
    }
    if (cupti.library != wanted_library) {
        char *remark =
            alloc_format("the program's profiler may fail, because %s cannot be attached beside "
                         "the tracer's CUPTI; the cupti option can name it",
                         path);
        record_text(EVENT_REMARK, remark);
        free(remark);
    }
}

/* No callbacks come meanwhile, and some releases of CUPTI never let go. */
static void move_to(void *library, const char *path)
{
    static void *last_tried;
    if (library == cupti.library || library == last_tried || guest.callback)
        return;
    last_tried = library;
    bool is_tracing = tracer_state == TRACER_TRACING;
    uint64_t used = is_tracing ? threads_cpu_time_of_others() : 0;
    char *problem = !subscribe_in_place_of(library, cupti)
                        ? alloc_string("CUPTI did not take the tracer back")
                    : owner ? enable_owner()
                            : NULL;
    if (is_tracing) {
        bool others_ran = threads_cpu_time_of_others() != used;
        note_move(library, path, problem, others_ran);
    }
    free(problem);
}

CUpti_SubscriberHandle subscription_handle(void)
{
    return cupti.handle;
}

bool subscription_admit_guest(CUpti_CallbackFunc callback, void *user_data)
{
    CUpti_CallbackFunc none = NULL;
    if (!atomic_compare_exchange_strong(&guest.callback, &none, callback))
        return false;
    guest.user_data = user_data;
    return true;
}

void subscription_dismiss_guest(void)
{
    guest.callback = NULL;
}

bool subscription_guest_wants(uint32_t domain, uint32_t id)
{
    return wanted[domain][id] & FOR_GUEST;
}

CUptiResult subscription_want_for_guest(uint32_t domain, uint32_t id, bool on)
{
    return set_wanted(domain, id, FOR_GUEST, on);
}

/* A guest may ask the loader where its CUPTI functions lie, and name that library to NVTX. */
EXPORTED int InitializeInjectionNvtx2(void *tables);
int InitializeInjectionNvtx2(void *tables)
{
    int (*initialise)(void *) =
        cupti.library ? (int (*)(void *))dlsym(cupti.library, "InitializeInjectionNvtx2") : NULL;
    return initialise ? initialise(tables) : 0;
}

/* The guest may come before CUDA starts. */
static void attach_for_guest(void *library, bool is_linked)
{
    const char *help, *injected = getenv(INJECTION_VARIABLE);
    if (tracer_state != TRACER_LOADED || !injected || !strstr(injected, "/" TRACER_FILE))
        return;
    if (is_linked)
        subscribe_to(library, &(struct refusal){0});
    else if (driver_bind(DRIVER_LOAD))
        free(subscribe_to_first_usable(&help));
}

void *subscription_library_for(const char *path, const char *name, bool is_linked)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    bool attaches = is_linked ? starts_with(name, "cuptiSubscribe")
                              : strcmp(name, "cuptiGetVersion") != 0 &&
                                    strcmp(name, "cuptiGetResultString") != 0;
    if (library && attaches && !cupti.library)
        attach_for_guest(library, is_linked);
    if (!library || !cupti.library || (!attaches && !is_linked))
        return NULL;
    /* A guest that uses dlsym is given the attached copy's functions, if that is no older. */
    if (attaches && (is_linked || cupti_version(library) > cupti_version(cupti.library)))
        move_to(library, path);
    return cupti.library;
}
