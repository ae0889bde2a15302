/* The tracer's hold on CUPTI's one subscriber slot, which it shares with one guest. */
#pragma once

#include "protocol/link.h"
#include "tracer/guard/locks.h"

#include <cupti.h>

enum {
    CALLBACK_DOMAINS = 8,
    CALLBACK_IDS = 2048
};

/* The owner of the slot. `choose` says whether it wants the named API call. */
struct subscriber {
    bool (*choose)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const char *name);
    void (*receive)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
};

/* Finds and loads CUPTI, and subscribes. On failure it returns the reason, which the caller
 * frees, and sets `help`. */
char *subscription_start(const struct subscriber *subscriber, const char **help)
    NEEDS(subscription_lock);

/* Changes the owner's choice for one callback. */
void subscription_want(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool on)
    NEEDS(subscription_lock);

/* Null unless the attached CUPTI is too old to tell of all the driver's calls. The caller frees it.
 */
char *subscription_blind_spot(void) NEEDS(subscription_lock);

/* The attached copy, if a guest that looks up this function in the copy at `path` is to use it. It
 * may attach first, or move. */
void *subscription_library_for(const char *path, const char *name, bool is_linked)
    NEEDS(subscription_lock);

CUptiResult subscription_want_for_guest(uint32_t domain, uint32_t id, bool on)
    NEEDS(subscription_lock);

/* The rest take no lock. There is room for one guest. */
CUpti_SubscriberHandle subscription_handle(void);
bool subscription_admit_guest(CUpti_CallbackFunc callback, void *user_data);
void subscription_dismiss_guest(void);
bool subscription_guest_wants(uint32_t domain, uint32_t id);
