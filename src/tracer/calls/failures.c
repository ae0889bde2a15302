#include "tracer/calls/failures.h"

#include "base/peek.h"
#include "cuda/driver.h"
#include "symbols/binary.h"
#include "trace/errors.h"
#include "tracer/calls/work.h"
#include "tracer/guard/guard.h"
#include "tracer/intake/callbacks.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/contexts.h"
#include "tracer/model/kernels.h"
#include "tracer/model/memory.h"
#include "tracer/model/streams.h"
#include "tracer/model/threads.h"
#include "tracer/stacks/modules.h"

#include <stdio.h>

static struct map names_without_image; /* host function -> kernel */
static struct map explained;           /* calls whose pointers have been described */
static _Atomic long threads_with_unread_errors;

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

static void after_looking_up(struct thread *thread, const struct cuda_call *call)
{
    if (error_is_missing_image(call->error)) {
        free(thread->missing_kernel);
        thread->missing_kernel = peek_name(call->details.name);
    }
}

const struct handlers LOOK_UP_KERNEL = {.exit = after_looking_up};

/* CUPTI gives no name for a kernel without an image. The runtime has asked the driver for it just
 * before its first launch, and its host stub has the same name. Needs the lock. */
static uint32_t kernel_without_image(const struct thread *thread, void *function, uint64_t address)
{
    const struct catalog *catalog = &recorded()->catalog;
    uint32_t *kernel = MAP_INSERT(&names_without_image, function, uint32_t);
    if (!*kernel)
        *kernel = kernel_named(thread->missing_kernel);
    if (!*kernel) {
        const struct module_event *module =
            catalog_module(catalog, (uint32_t)(address >> ADDRESS_MODULE_SHIFT));
        struct binary binary = binary_open(catalog_string(catalog, module->path),
                                           catalog_string(catalog, module->build_id));
        *kernel = kernel_named(binary_symbol_at(&binary, address & ADDRESS_OFFSET_MASK));
        binary_close(&binary);
    }
    return *kernel;
}

static uint32_t record_reason(const struct thread *thread)
{
    return thread->current.reason[0] ? record_string(thread->current.reason) : 0;
}

static void report_refusal(struct thread *thread, const struct cuda_call *launch, int error)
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
    const struct stream *stream = stream_for_and_lock(thread, launch);
    uint32_t stream_id = stream ? stream->id : 0;
    tracer_unlock();

    struct origin now = thread_call_and_lock(thread);
    uint32_t kernel = kernel_named(name);
    free(name);
    if (is_kernel && launch->api->is_runtime) {
        uint64_t address = modules_portable_address((uintptr_t)details->handle);
        refusal.binary = (uint32_t)(address >> ADDRESS_MODULE_SHIFT);
        kernel = kernel ? kernel : kernel_without_image(thread, details->handle, address);
    }
    struct site site = work_site(details, kernel, now.stack);
    refusal.reason = record_reason(thread);
    refusal.launch = (struct work_event){.thread = now.thread,
                                         .time = now.time,
                                         .site = record_site(&site),
                                         .stream = stream_id,
                                         .grid = details->grid,
                                         .shared_bytes = (uint32_t)details->amount};
    if (!(details->flags & SITE_NODE_CALL))
        refusal.launch.number = work_next_launch_number();
    record(&refusal.head);
    tracer_unlock();
}

/* For a node that is no kernel, or whose kernel the driver has not seen. */
static void report_refused_node(struct thread *thread, const struct cuda_call *call)
{
    struct cuda_call node = *call;
    node.details = (struct details){WORK_OPERATION, SITE_NODE_CALL, .stream = ANY_STREAM};
    report_refusal(thread, &node, call->error);
}

/* Searching the history is slow, and only a failure's first time is described. Needs the lock. */
static void describe_pointers(struct api_error_event *event, const struct details *details)
{
    uint32_t key[] = {event->origin.stack, (uint32_t)event->error, recorded()->label};
    bool *was_explained = MAP_INSERT(&explained, key, bool);
    if (!*was_explained && details->has_pointers) {
        event->destination = memory_describe(details->destination, UINT64_MAX);
        if (event->family == API_COPY)
            event->source = memory_describe(details->source, UINT64_MAX);
    }
    *was_explained = true;
}

static uint32_t family_of(const struct cuda_call *call, const struct cuda_call *cause)
{
    /* Cleaning up after the context has gone does no harm, and a kernel without an image is
     * reported when it is launched. */
    bool is_late_free =
        call->api->family == API_FREE && (call->error == CUDA_ERROR_INVALID_CONTEXT ||
                                          call->error == CUDA_ERROR_CONTEXT_IS_DESTROYED);
    if (is_late_free || (error_is_missing_image(call->error) && call->api->family == API_ATTRIBUTE))
        return API_OTHER;
    return cause->details.family ? cause->details.family : call->api->family;
}

static void report_api_error(struct thread *thread, const struct cuda_call *call,
                             const struct cuda_call *cause)
{
    const struct details *details = &cause->details;
    struct api_error_event event = {EVENT_HEAD(EVENT_API_ERROR, api_error_event),
                                    call->error,
                                    .family = family_of(call, cause),
                                    .direction = details->direction,
                                    .readable = call->api->is_runtime,
                                    .amount = details->amount};
    if (event.family == API_OTHER && !event.readable)
        return;
    const struct context *context =
        event.family == API_SHARED_OPT_IN ? context_for(call->context) : NULL;
    char *name = context ? kernel_name(details->handle, NULL) : NULL;
    event.origin = thread_call_and_lock(thread);
    event.context = context ? context->id : 0;
    event.kernel = kernel_named(name);
    event.reason = record_reason(thread);
    if (event.family != API_OTHER)
        describe_pointers(&event, details);
    record(&event.head);
    tracer_unlock();
    free(name);
}

/* Frameworks read the last error constantly, so those calls are followed only while one waits. */
static void set_unread_error(struct thread *thread, int error)
{
    long change = (error != 0) - (thread->unread_error != 0);
    thread->unread_error = error;
    thread->succeeded_since = 0;
    if (!change)
        return;
    subscription_lock_in_callback();
    threads_with_unread_errors += change;
    callbacks_follow_error_reads(threads_with_unread_errors > 0);
    subscription_unlock();
}

void failure_report(struct thread *thread, const struct cuda_call *call)
{
    if (call->error == ERROR_NOT_READY || call->error == ERROR_UNLOADING ||
        thread->current.met_a_fault)
        return;
    const struct cuda_call *cause = thread->current.has_failure ? &thread->current.failure : call;
    if (cause->details.work == WORK_LAUNCH || call->details.work == WORK_LAUNCH)
        report_refusal(thread, cause->details.work == WORK_LAUNCH ? cause : call, call->error);
    else if (call->api->family == API_NODE)
        report_refused_node(thread, call);
    else
        report_api_error(thread, call, cause);
    if (call->api->is_runtime) {
        set_unread_error(thread, call->error);
        free(thread->missing_kernel);
        thread->missing_kernel = NULL;
    }
}

void failure_was_read(struct thread *thread, int error)
{
    if (!error || error != thread->unread_error)
        return;
    struct origin origin = thread_call_and_lock(thread);
    record(&(struct error_read_event){EVENT_HEAD(EVENT_ERROR_READ, error_read_event), error, origin,
                                      thread->succeeded_since}
                .head);
    tracer_unlock();
    set_unread_error(thread, 0);
}
