#include "tracer/intake/callbacks.h"

#include "base/rare.h"
#include "trace/errors.h"
#include "tracer/calls/failures.h"
#include "tracer/calls/forked.h"
#include "tracer/calls/work.h"
#include "tracer/checks/allocations.h"
#include "tracer/checks/checks.h"
#include "tracer/intake/apis.h"
#include "tracer/model/captures.h"
#include "tracer/model/code.h"
#include "tracer/model/context_use.h"
#include "tracer/model/graph_nodes.h"
#include "tracer/model/memory.h"
#include "tracer/model/stream_table.h"
#include "tracer/watch/driver_faults.h"
#include "tracer/watch/exit.h"
#include "tracer/watch/faults.h"
#include "tracer/watch/heartbeat.h"
#include "tracer/watch/watcher.h"

#include <stdatomic.h>
#include <string.h>

static struct traced_api driver_apis[CALLBACK_IDS], runtime_apis[CALLBACK_IDS];
static _Atomic bool cuda_started, has_context;
static long threads_with_unread_errors GUARDED_BY(subscription_lock);

struct callback {
    const struct traced_api *api; /* null for a resource callback */
    CUpti_CallbackId id;
    const void *data;
};

bool callbacks_saw_cuda_start(void)
{
    return cuda_started;
}

static void on_thread_end(struct thread *thread)
{
    streams_thread_ended(thread->id);
    captures_thread_ended(thread->id);
}

void callbacks_start(void)
{
    threads_start(on_thread_end);
    if (driver_apis[CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount].name)
        heartbeat_enable();
}

/* Frameworks read the last error constantly, so those calls are followed only while one waits. */
static void follow_error_reads(const struct thread *thread, bool had_unread_error)
{
    long change = (thread->unread_error != 0) - had_unread_error;
    if (!change)
        return;
    lock_take(&subscription_lock);
    threads_with_unread_errors += change;
    for (CUpti_CallbackId id = 0; id < CALLBACK_IDS; id++)
        if (runtime_apis[id].reads_error)
            subscription_want(CUPTI_CB_DOMAIN_RUNTIME_API, id, threads_with_unread_errors > 0);
    lock_release(&subscription_lock);
}

/* 0 on entry. */
static int error_of(const CUpti_CallbackData *data)
{
    bool has_result = data->callbackSite == CUPTI_API_EXIT && data->functionReturnValue;
    return has_result ? *(const int *)data->functionReturnValue : 0;
}

static void read_circumstances(struct cuda_call *call, const CUpti_CallbackData *data)
{
    call->context = data->context;
    call->green = context_current_green(data->context);
    call->has_returned = data->callbackSite == CUPTI_API_EXIT;
    call->error = error_of(data);
    call->succeeded = call->has_returned && !call->error;
}

static bool is_launch(const struct details *details)
{
    return details->work == WORK_LAUNCH && !(details->flags & SITE_NODE_CALL);
}

static void decode(struct cuda_call *call, const struct traced_api *api,
                   const CUpti_CallbackData *data)
{
    *call = (struct cuda_call){.api = api, .parameters = data->functionParams};
    read_circumstances(call, data);
    struct details *details = &call->details;
    if (api->decode && (call->parameters || api->is_opaque))
        api->decode(call, details);
    if (is_launch(details))
        call->symbol = data->symbolName;
    if (api->stream_offset >= 0 && call->parameters)
        memcpy((void *)&details->stream, (const char *)call->parameters + api->stream_offset,
               sizeof(CUstream));
    if (!details->stream)
        details->stream = api->per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

/* A launch has no results to read, so the details from its entry serve again. Another tool's
 * callback may have made a call since. */
static const struct cuda_call *decode_return(struct thread *thread, const struct traced_api *api,
                                             const CUpti_CallbackData *data)
{
    struct cuda_call *call = &thread->decoded;
    if (call->api == api && call->parameters == data->functionParams && !call->has_returned &&
        is_launch(&call->details)) {
        read_circumstances(call, data);
        call->symbol = data->symbolName;
    } else {
        decode(call, api, data);
    }
    return call;
}

static void begin_call(struct thread *thread, const struct traced_api *api)
{
    thread->current.api = api;
    thread->current.stack = 0;
    thread->current.met_a_fault = thread->current.has_failure = thread->current.reached_driver =
        false;
    thread->current.reason[0] = '\0';
}

static void on_entry(struct thread *thread, const struct traced_api *api,
                     const CUpti_CallbackData *data)
{
    if (api->is_runtime || !thread->current.api)
        begin_call(thread, api);
    thread->current.reached_driver |= !api->is_runtime;
    if (!api->handlers || !api->handlers->enter)
        return;
    struct cuda_call *call = &thread->decoded;
    decode(call, api, data);
    /* No other thread can unwind this one, so a hang's report needs the stack from before. */
    if (tracer_options.hang_timeout) {
        uint32_t stack = thread_origin(thread).stack;
        thread->blocked_on = stream_context_of(thread, call);
        atomic_store_explicit(&thread->blocked_in, stack, memory_order_relaxed);
    }
    api->handlers->enter(thread, call);
    if (tracer_options.hang_timeout && thread->wait.scope && thread->wait.context)
        thread->blocked_on = thread->wait.context->handle;
}

RARE static void on_failure(struct thread *thread, const struct cuda_call *call)
{
    if (error_kills_context(call->error) && !thread->current.met_a_fault)
        fault_noticed(thread, call->context, call->error, NOTICED_BY_CALL);
    if (thread->current.api == call->api) {
        bool had_unread_error = thread->unread_error;
        failure_report(thread, call);
        follow_error_reads(thread, had_unread_error);
    } else if (call->api->decode) {
        /* Whether it matters, and under which error, is for the runtime call to say. */
        thread->current.failure = *call;
        thread->current.has_failure = true;
    }
}

static void on_return(struct thread *thread, const struct traced_api *api,
                      const CUpti_CallbackData *data)
{
    /* The call that initialises CUDA is entered before the tracer is there. */
    if (!thread->current.api || (api->is_runtime && thread->current.api != api))
        begin_call(thread, api);
    bool failed = error_of(data) != 0;
    bool is_unexplained =
        api->is_opaque && api->is_runtime && !thread->current.reached_driver && !failed;
    if (failed || is_unexplained || (api->handlers && api->handlers->exit)) {
        const struct cuda_call *call = decode_return(thread, api, data);
        if (api->handlers && api->handlers->exit)
            api->handlers->exit(thread, call);
        if (is_unexplained)
            work_note_unknown(thread, call);
        if (failed)
            on_failure(thread, call);
    }
    if (thread->new_node)
        graph_node_added(thread->new_node, thread_origin(thread).stack);
    thread->new_node = NULL;
    atomic_store_explicit(&thread->blocked_in, 0, memory_order_relaxed);
    watcher_note_return(thread);
    if (thread->current.api == api)
        thread->current.api = NULL;
}

RARE static void on_error_read(struct thread *thread, const struct traced_api *api,
                               const CUpti_CallbackData *data)
{
    if (data->callbackSite != CUPTI_API_EXIT || !thread->unread_error)
        return;
    begin_call(thread, api);
    failure_was_read(thread, error_of(data));
    follow_error_reads(thread, true);
    thread->current.api = NULL;
}

RARE static void on_cuda_start(void)
{
    if (!atomic_exchange(&cuda_started, true)) {
        exit_wait_arm();
        watcher_start();
    }
}

static void on_new_context(CUcontext context)
{
    on_cuda_start();
    context_uses_allow(context);
    driver_fault_forget();
}

static void on_context_end(const struct thread *thread, CUcontext context)
{
    context_uses_forget(context);
    captures_context_destroyed(context);
    context_note_destroyed(context, thread ? thread->id : 0);
    streams_context_destroyed(context);
    memory_context_destroyed(context, thread && thread->current.api ? thread->current.stack : 0);
    kernels_forget_handles();
    code_context_destroyed(context);
}

/* The driver holds its locks here, so none of these may call CUDA or walk the stack. */
RARE static void on_resource(CUpti_CallbackId id, const CUpti_ResourceData *resource)
{
    const CUpti_ModuleResourceData *module = resource ? resource->resourceDescriptor : NULL;
    const CUpti_GraphData *graph = resource ? resource->resourceDescriptor : NULL;
    struct thread *thread = thread_if_known();
    if (id == CUPTI_CBID_RESOURCE_CU_INIT_FINISHED)
        on_cuda_start();
    else if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED && resource)
        on_new_context(resource->context);
    else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING && resource)
        on_context_end(thread, resource->context);
    else if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED && module)
        code_loaded(resource->context, module->moduleId, module->pCubin, module->cubinSize);
    else if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING && module)
        code_unloaded(resource->context, module->moduleId);
    else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED && graph && thread)
        thread->new_node = graph->node;
    else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED && graph)
        graph_node_cloned(graph->node, graph->originalNode);
    else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING && graph)
        graph_node_destroyed(graph->node);
}

static bool outlasts_tracing(const struct traced_api *api)
{
    return api && api->handlers && api->handlers->after_tracing;
}

RARE static void after_tracing(const struct traced_api *api, const CUpti_CallbackData *data)
{
    /* A child's calls fail anyway, and it may have inherited a lock that these handlers take. */
    if (!outlasts_tracing(api) || is_forked_child())
        return;
    struct cuda_call call;
    decode(&call, api, data);
    api->handlers->after_tracing(NULL, &call);
}

static void observe(void *argument)
{
    const struct callback *callback = argument;
    const struct traced_api *api = callback->api;
    const CUpti_CallbackData *data = callback->data;
    if (checks_are_on() && api && data->callbackSite == CUPTI_API_EXIT)
        parameters_restore(data->functionParams);
    if (tracer_state == TRACER_FORKED) {
        if (api)
            fork_observe_call(api, data->callbackSite == CUPTI_API_EXIT, error_of(data));
    } else if (tracer_state == TRACER_STOPPED) {
        after_tracing(api, data);
    } else if (!api) {
        on_resource(callback->id, callback->data);
    } else if (api->reads_error) {
        on_error_read(thread_self(), api, data);
    } else if (data->callbackSite == CUPTI_API_ENTER) {
        on_entry(thread_self(), api, data);
    } else {
        on_return(thread_self(), api, data);
    }

    /* CUDA has registered more exit handlers by the time that a context is first used. */
    if (!has_context && tracer_state == TRACER_TRACING && newest_context() &&
        !atomic_exchange(&has_context, true)) {
        on_cuda_start();
        exit_wait_arm();
    }
}

static struct traced_api *api_for(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        return NULL;
    return domain == CUPTI_CB_DOMAIN_RUNTIME_API ? &runtime_apis[id] : &driver_apis[id];
}

/* Fast path: half of all callbacks only mark where a runtime call begins or ends well, which
 * only updates thread-local state. */
static bool needs_only_a_note(const struct traced_api *api, const CUpti_CallbackData *data)
{
    struct thread *thread = thread_if_known();
    if (!thread || api->reads_error || api->is_opaque)
        return false;
    if (data->callbackSite == CUPTI_API_ENTER) {
        begin_call(thread, api);
        return true;
    }
    if (thread->new_node || error_of(data))
        return false;
    thread->current.api = NULL;
    return true;
}

static void receive(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    enum tracer_state state = tracer_state;
    /* The tracer's own calls come back through here. One of them may be the first to load a
     * kernel's code. */
    bool is_own = inside_tracer() &&
                  (domain != CUPTI_CB_DOMAIN_RESOURCE || id != CUPTI_CBID_RESOURCE_MODULE_LOADED);
    if (is_own) {
        heartbeat_heard();
        return;
    }
    if (state == TRACER_LOADED ||
        (state == TRACER_STOPPED && !outlasts_tracing(api_for(domain, id))))
        return;
    if (state != TRACER_TRACING || domain != CUPTI_CB_DOMAIN_RUNTIME_API ||
        !needs_only_a_note(api_for(domain, id), data))
        guarded(observe, &(struct callback){api_for(domain, id), id, data});
}

static bool choose(CUpti_CallbackDomain domain, CUpti_CallbackId id, const char *name)
{
    struct traced_api *api = api_for(domain, id);
    if (api && !api->name)
        api_describe(name, domain == CUPTI_CB_DOMAIN_RUNTIME_API, api);
    if (api)
        return api->is_followed && !api->reads_error;
    return id == CUPTI_CBID_RESOURCE_CU_INIT_FINISHED ||
           id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED ||
           id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING ||
           id == CUPTI_CBID_RESOURCE_MODULE_LOADED ||
           id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING ||
           id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED ||
           id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED ||
           id == CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING;
}

const struct subscriber TRACER_CALLBACKS = {choose, receive};
