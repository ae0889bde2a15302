#include "tracer/calls/failures.h"

#include "cuda/driver.h"
#include "trace/errors.h"
#include "tracer/calls/work.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/journal/evidence.h"
#include "tracer/journal/occasions.h"
#include "tracer/model/context_setup.h"
#include "tracer/model/doubt.h"
#include "tracer/model/memory_index.h"
#include "tracer/model/stream_table.h"
#include "tracer/stacks/modules.h"

#include <stdio.h>

enum {
    EXACT_SHAPES_A_SITE = 16
};

static struct lock lock = LOCK(RANK_OWNER);
static struct map names_without_image GUARDED_BY(lock); /* host function -> kernel */
static struct id_table refused_shapes GUARDED_BY(lock); /* whether each has a failure of its own */
static struct id_table shape_counts GUARDED_BY(lock);   /* by site */

/* The driver logs on the calling thread, before the call's exit callback. */
static void on_driver_log(void *unused, int level, char *message, size_t length)
{
    (void)unused;
    struct thread *thread = thread_if_known();
    if (thread && level == 0 && !inside_tracer() && !thread->current.reason[0] &&
        !starts_with(message, "Returning "))
        snprintf(thread->current.reason, sizeof thread->current.reason, "%.*s", (int)length,
                 message);
}

void failures_listen_to_driver(void)
{
    void *handle;
    driver.cuLogsRegisterCallback(on_driver_log, NULL, &handle);
}

/* CUPTI gives no name for a kernel without an image. The runtime has asked the driver for it just
 * before its first launch, and its host stub has the same name. */
static uint32_t kernel_without_image(const struct thread *thread, void *function)
{
    lock_take(&lock);
    uint32_t kernel = *MAP_INSERT(&names_without_image, function, uint32_t);
    lock_release(&lock);
    if (kernel)
        return kernel;
    char *stub = thread->missing_kernel ? NULL : modules_symbol_at((uintptr_t)function);
    kernel = kernel_named(stub ? stub : thread->missing_kernel);
    free(stub);
    lock_take(&lock);
    *MAP_INSERT(&names_without_image, function, uint32_t) = kernel;
    lock_release(&lock);
    return kernel;
}

static uint32_t module_of(void *function)
{
    lock_take(&modules_lock);
    uint64_t address = modules_portable_address((uintptr_t)function);
    lock_release(&modules_lock);
    return (uint32_t)(address >> ADDRESS_MODULE_SHIFT);
}

static uint32_t record_reason(const struct thread *thread)
{
    return thread->current.reason[0] ? record_string(thread->current.reason) : 0;
}

static uint64_t pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

static uint32_t power_of_two_in(uint64_t number)
{
    return number ? 64 - (uint32_t)__builtin_clzll(number) : 0;
}

/* The shape decides which limit broke. A site may be refused in ever new shapes, so after its first
 * few they count by their powers of two, on which most limits lie. */
static struct cause cause_of_refusal(const struct refusal_event *refusal, uint32_t context)
{
    struct dim grid = refusal->launch.grid;
    uint32_t site = refusal->launch.site;
    struct cause cause = {
        {pair(site, (uint32_t)refusal->error), pair(context, refusal->binary), pair(grid.x, grid.y),
         pair(grid.z, (uint32_t)refusal->limits.max_dynamic_shared), refusal->shared_bytes}};
    lock_take(&lock);
    uint32_t *count = id_table_insert(&shape_counts, digest_of(&site, sizeof site));
    uint32_t *is_exact = id_cache_insert(&refused_shapes, digest_of(&cause, sizeof cause));
    if (!*is_exact && *count < EXACT_SHAPES_A_SITE)
        *is_exact = ++*count;
    bool is_rounded = !*is_exact;
    lock_release(&lock);
    if (is_rounded)
        cause = (struct cause){
            {cause.words[0], cause.words[1], pair(power_of_two_in(grid.x), power_of_two_in(grid.y)),
             power_of_two_in(grid.z), power_of_two_in(refusal->shared_bytes), true}};
    return cause;
}

/* These return the failure's id, or 0. */
static uint32_t report_refusal(struct thread *thread, const struct cuda_call *launch, int error)
{
    const struct details *details = &launch->details;
    bool is_kernel = details->work == WORK_LAUNCH;
    bool reached_driver =
        is_kernel && !launch->api->is_runtime && error != CUDA_ERROR_INVALID_HANDLE;
    struct refusal_event refusal = {EVENT_HEAD(EVENT_REFUSAL, refusal_event), error,
                                    .limits = kernel_limits(details, reached_driver),
                                    .shared_bytes = details->amount,
                                    .readable = thread->current.api->is_runtime};
    char *name = kernel_name(reached_driver ? details->handle : NULL, launch->symbol);
    const struct stream *stream = stream_for(thread, launch);
    struct origin now = thread_origin(thread);
    uint32_t kernel = kernel_named(name);
    free(name);
    if (is_kernel && launch->api->is_runtime) {
        refusal.binary = module_of(details->handle);
        kernel = kernel ? kernel : kernel_without_image(thread, details->handle);
    }
    struct site site = work_site(details, kernel, now.stack);
    refusal.reason = record_reason(thread);
    refusal.launch = (struct work_event){.thread = now.thread,
                                         .time = now.time,
                                         .site = record_site(&site, &thread->sites),
                                         .stream = stream ? stream->id : 0,
                                         .grid = details->grid,
                                         .shared_bytes = (uint32_t)details->amount};
    doubt_launch_numbers();
    struct cause cause = cause_of_refusal(&refusal, stream ? stream->context->id : 0);
    journal_offer_to_log(&thread->logged, &cause, sizeof cause);
    bool is_numbered = !(details->flags & SITE_NODE_CALL);
    struct occasion_note occasion = {is_numbered ? count_repeat(now.stack) : 0,
                                     thread_note_ranges(thread)};
    if (failure_is_new(EVENT_REFUSAL, cause))
        record_occasion(now, occasion);
    return record_failure(&refusal.head, cause, is_numbered ? &refusal.launch.number : NULL);
}

/* For a node that is no kernel, or whose kernel the driver has not seen. */
static uint32_t report_refused_node(struct thread *thread, const struct cuda_call *call)
{
    struct cuda_call node = *call;
    node.details = (struct details){WORK_OPERATION, SITE_NODE_CALL, .stream = ANY_STREAM};
    return report_refusal(thread, &node, call->error);
}

static uint32_t family_of(const struct cuda_call *call, const struct cuda_call *beneath)
{
    /* Cleaning up after the context has gone does no harm, and a kernel without an image is
     * reported when it is launched. */
    bool is_late_free =
        call->api->family == API_FREE && (call->error == CUDA_ERROR_INVALID_CONTEXT ||
                                          call->error == CUDA_ERROR_CONTEXT_IS_DESTROYED);
    if (is_late_free || (error_is_missing_image(call->error) && call->api->family == API_ATTRIBUTE))
        return API_OTHER;
    return beneath->details.family ? beneath->details.family : call->api->family;
}

static uint32_t report_api_error(struct thread *thread, const struct cuda_call *call,
                                 const struct cuda_call *beneath)
{
    const struct details *details = &beneath->details;
    struct api_error_event event = {EVENT_HEAD(EVENT_API_ERROR, api_error_event),
                                    call->error,
                                    .family = family_of(call, beneath),
                                    .direction = details->direction,
                                    .readable = call->api->is_runtime,
                                    .amount = details->amount};
    if (event.family == API_OTHER && !event.readable)
        return 0;
    const struct context *context =
        event.family == API_SHARED_OPT_IN ? context_for(call->context) : NULL;
    char *name = context ? kernel_name(details->handle, NULL) : NULL;
    event.origin = thread_origin(thread);
    event.context = context ? context->id : 0;
    event.kernel = kernel_named(name);
    event.reason = record_reason(thread);
    free(name);

    /* Searching the history is slow, and only a failure's first time is described. */
    struct cause cause = {{pair(event.origin.stack, (uint32_t)event.error),
                           pair(event.family, event.kernel), event.kernel ? event.amount : 0}};
    bool is_news = event.family != API_OTHER && failure_is_new(EVENT_API_ERROR, cause);
    if (is_news)
        record_occasion(event.origin, (struct occasion_note){.ranges = thread_note_ranges(thread)});
    if (is_news && details->has_pointers) {
        struct memory_index index = memory_index_make();
        event.destination = memory_describe(&index, details->destination, UINT64_MAX);
        if (event.family == API_COPY)
            event.source = memory_describe(&index, details->source, UINT64_MAX);
        memory_index_free(&index);
    }
    return record_failure(&event.head, cause, NULL);
}

void failure_report(struct thread *thread, const struct cuda_call *call)
{
    if (call->error == ERROR_NOT_READY || call->error == ERROR_UNLOADING ||
        thread->current.met_a_fault)
        return;
    const struct cuda_call *beneath = thread->current.has_failure ? &thread->current.failure : call;
    uint32_t failure;
    if (beneath->details.work == WORK_LAUNCH || call->details.work == WORK_LAUNCH)
        failure = report_refusal(thread, beneath->details.work == WORK_LAUNCH ? beneath : call,
                                 call->error);
    else if (call->api->family == API_NODE)
        failure = report_refused_node(thread, call);
    else
        failure = report_api_error(thread, call, beneath);
    if (call->api->is_runtime) {
        thread->unread_error = call->error;
        thread->unread_failure = failure;
        thread->succeeded_since = 0;
        free(thread->missing_kernel);
        thread->missing_kernel = NULL;
    }
}

void failure_was_read(struct thread *thread, int error)
{
    if (!error || error != thread->unread_error)
        return;
    struct error_read_event read = {EVENT_HEAD(EVENT_ERROR_READ, error_read_event), error,
                                    thread_origin(thread), thread->succeeded_since,
                                    thread->unread_failure};
    record_failure(&read.head,
                   (struct cause){{pair(read.failure, read.origin.stack), read.later_stack != 0}},
                   NULL);
    thread->unread_error = 0;
}
