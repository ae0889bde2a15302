/* What the stand-in's three libraries share. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

/* CUDA's prototypes have parameters that mean nothing here. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

bool standin_has(const char *word);
CUfunction standin_kernel(const char *name);
void standin_use_primary_context(void);
CUresult standin_launch_unseen(const char *kernel);

/* Calls of CUDA releases after the headers that this is built with, and of none so far. */
enum {
    ID_RECAPTURE = 1000,
    ID_BEGIN_CIG,
    ID_END_CIG,
    ID_FUTURE_CALL,
    STANDIN_IDS = 1024
};

/* The copy of CUPTI that is attached, if any. */
extern void *_Atomic standin_attached;

/* The driver tells CUPTI of each call through this, once CUPTI has set it. */
extern void (*_Atomic standin_hook)(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                    const void *data);

/* Returns `result`. */
int standin_notify(CUpti_CallbackDomain domain, CUpti_CallbackId id, CUpti_ApiCallbackSite site,
                   const void *parameters, const char *symbol, int result);

/* The body of a function that CUPTI can follow. */
#define TRACED(domain, id, symbol, parameters, work)                                               \
    const void *given = (parameters);                                                              \
    standin_notify(domain, id, CUPTI_API_ENTER, given, symbol, 0);                                 \
    return standin_notify(domain, id, CUPTI_API_EXIT, given, symbol, (int)(work))
