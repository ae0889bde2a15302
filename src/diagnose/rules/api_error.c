/* api-error: a failed call, with the reason in plain words where the history shows it. */
#include "diagnose/rules/rules.h"

#include <string.h>

struct failed_call {
    const struct api_error_event *call;
    const struct context_event *gpu;
    const char *function;
    struct finding *finding;
    struct text why;
};

static bool is_on_host(const struct pointer_facts *pointer)
{
    return pointer->kind == MEMORY_PAGEABLE || pointer->kind == MEMORY_PINNED;
}

static bool is_bad_range(struct failed_call *failure, const char *side,
                         const struct pointer_facts *pointer)
{
    struct finding *finding = failure->finding;
    uint64_t room = pointer->size - (pointer->address - pointer->base);
    if (pointer->kind == MEMORY_PAGEABLE)
        return false;
    if (pointer->freed_stack) {
        text_format(&failure->why, "its %s had been freed", side);
        finding_note(finding, pointer->freed_stack, "it was freed here");
    } else if (pointer->kind == MEMORY_NULL) {
        text_format(&failure->why, "its %s is null", side);
        if (pointer->allocated_stack)
            finding_note(finding, pointer->allocated_stack,
                         "this earlier allocation of %s had failed", byte_size(pointer->size).text);
        return true;
    } else if (pointer->allocated_stack && failure->call->amount > room) {
        text_format(&failure->why, "it covers %s bytes, and its %s has room for %s",
                    grouped(failure->call->amount).text, side, grouped(room).text);
    } else {
        return false;
    }
    finding_note(finding, pointer->allocated_stack, "the %s was allocated here", side);
    return true;
}

static bool has_wrong_direction(struct failed_call *failure)
{
    static const char *const NAMES[2][2] = {{"DeviceToDevice", "DeviceToHost"},
                                            {"HostToDevice", "HostToHost"}};
    const struct api_error_event *copy = failure->call;
    bool from_host = copy->direction == COPY_TO_DEVICE, to_host = copy->direction == COPY_TO_HOST;
    bool source_is_wrong = !from_host && copy->source.kind == MEMORY_PAGEABLE;
    bool destination_is_wrong = !to_host && copy->destination.kind == MEMORY_PAGEABLE;
    if (copy->direction == COPY_ANY || (!source_is_wrong && !destination_is_wrong))
        return false;
    text_format(&failure->why, "its direction is cudaMemcpy%s, but its %s is host memory",
                NAMES[from_host][to_host], source_is_wrong ? "source" : "destination");
    bool is_from_host = is_on_host(&copy->source), is_to_host = is_on_host(&copy->destination);
    if (copy->source.kind == MEMORY_UNKNOWN || copy->destination.kind == MEMORY_UNKNOWN)
        return true;
    /* Where the direction is the one that was meant, changing it would overwrite the data. */
    if (from_host != to_host && is_from_host == to_host && is_to_host == from_host)
        failure->finding->help =
            alloc_format("are the pointers swapped? The destination comes first. Only a copy to "
                         "the %s needs cudaMemcpy%s instead",
                         is_to_host ? "host" : "device", NAMES[is_from_host][is_to_host]);
    else
        failure->finding->help =
            alloc_format("these pointers need cudaMemcpy%s; the destination is the first argument",
                         NAMES[is_from_host][is_to_host]);
    return true;
}

static void explain_copy(struct failed_call *failure)
{
    failure->finding->severity = SEVERITY_ERROR;
    if (failure->call->error == ERROR_INVALID_SYMBOL) {
        text_add(&failure->why, "its symbol argument is no device variable");
        failure->finding->help =
            alloc_string("pass the __device__ or __constant__ variable itself, "
                         "with no & or cast, and not its name as a string");
    } else if (!has_wrong_direction(failure) &&
               !is_bad_range(failure, "destination", &failure->call->destination)) {
        is_bad_range(failure, "source", &failure->call->source);
    }
}

static void explain_memset(struct failed_call *failure)
{
    failure->finding->severity = SEVERITY_ERROR;
    if (failure->call->destination.kind == MEMORY_PAGEABLE)
        text_add(&failure->why, "its destination is ordinary host memory");
    else
        is_bad_range(failure, "destination", &failure->call->destination);
}

static void explain_free(struct failed_call *failure)
{
    const struct pointer_facts *pointer = &failure->call->destination;
    if (pointer->freed_stack) {
        text_add(&failure->why, "the memory had already been freed");
        finding_note(failure->finding, pointer->freed_stack, "it was first freed here");
    } else if (pointer->kind == MEMORY_PAGEABLE) {
        text_add(&failure->why, "the pointer is ordinary host memory, which CUDA did not allocate");
    } else if (pointer->kind == MEMORY_NULL) {
        return;
    } else if (pointer->allocated_stack && pointer->address != pointer->base) {
        text_format(&failure->why, "the pointer is %s into an allocation, not its start",
                    counted(pointer->address - pointer->base, "byte", "bytes").text);
    } else if (pointer->kind ==
               (strstr(failure->function, "Host") ? MEMORY_DEVICE : MEMORY_PINNED)) {
        text_format(&failure->why, "the pointer is %s memory",
                    pointer->kind == MEMORY_PINNED ? "pinned host" : "device");
    }
    if (pointer->allocated_stack)
        finding_note(failure->finding, pointer->allocated_stack, "it was allocated here");
}

static void explain_opt_in(struct failed_call *failure)
{
    uint64_t limit = failure->gpu->shared_opt_in;
    if (!limit || failure->call->amount <= limit)
        return;
    text_format(&failure->why,
                "it asks for %s bytes of shared memory, and this GPU allows a block %s",
                grouped(failure->call->amount).text, grouped(limit).text);
    failure->finding->help = alloc_format(
        "ask for at most %s bytes, less the kernel's static shared memory", grouped(limit).text);
}

static void explain_printf_limit(struct failed_call *failure)
{
    text_add(&failure->why, "the printf buffer's size is fixed once a kernel that prints has run");
    failure->finding->help = alloc_string("set it before the first launch");
}

static void explain_graph(struct failed_call *failure)
{
    failure->finding->severity = SEVERITY_ERROR;
}

static void (*const EXPLAINERS[API_OTHER])(struct failed_call *) = {
    [API_COPY] = explain_copy,
    [API_MEMSET] = explain_memset,
    [API_FREE] = explain_free,
    [API_SHARED_OPT_IN] = explain_opt_in,
    [API_PRINTF_LIMIT] = explain_printf_limit,
    [API_GRAPH] = explain_graph,
};

static void describe(const struct catalog *catalog, struct finding *finding,
                     const struct api_error_event *call)
{
    struct failed_call failure = {call,
                                  catalog_context(catalog, call->context),
                                  catalog_function(catalog, call->origin.stack),
                                  finding,
                                  {0}};
    if (EXPLAINERS[call->family])
        EXPLAINERS[call->family](&failure);
    finding->message = alloc_format("%s failed%s%s", failure.function,
                                    failure.why.length ? ": " : "", text_string(&failure.why));
    finding->noticed = (struct note){alloc_string("called from"), call->origin.stack};
    finding->call = call->origin;
    if (call->reason)
        finding_note(finding, 0, "the driver says: %s", catalog_string(catalog, call->reason));
    text_free(&failure.why);
}

void rule_api_error(struct diagnosis *diagnosis, const void *event)
{
    const struct api_error_event *call = event;
    diagnosis->time = call->origin.time;
    diagnosis->latest_failure.stack = call->origin.stack;
    if (call->family >= API_OTHER)
        return;
    if (call->family == API_SHARED_OPT_IN && call->kernel)
        *MAP_INSERT(&diagnosis->refused_opt_ins, call->kernel, struct api_error_event) = *call;
    struct finding *finding =
        raise_finding(diagnosis, FINDING_API_ERROR, call->error, "%u", call->origin.stack);
    if (!finding->message)
        describe(&diagnosis->catalog, finding, call);
}
