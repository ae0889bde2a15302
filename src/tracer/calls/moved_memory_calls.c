/* The calls that would notice that check=memory has moved a buffer, or holds memory. */
#include "trace/errors.h"
#include "tracer/calls/handlers.h"
#include "tracer/checks/allocations.h"
#include "tracer/checks/checks.h"
#include "tracer/checks/placement.h"
#include "tracer/checks/quarantine.h"
#include "tracer/journal/definitions.h"

#include <cupti.h>

struct moved {
    struct pointer_facts facts; /* zeroed for an address in no such buffer */
    struct backing backing;
};

static struct moved moved_at(uint64_t address)
{
    if (!checks_are_on())
        return (struct moved){0};
    lock_take(&buffers_lock);
    const struct buffer *buffer = buffers_live_at(address);
    struct moved moved = buffer && buffer->backing.kind
                             ? (struct moved){buffer->facts, buffer->backing}
                             : (struct moved){0};
    lock_release(&buffers_lock);
    return moved;
}

static void after_asking_for_range(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    const cuMemGetAddressRange_v2_params *asked = call->parameters;
    struct moved moved = moved_at(call->details.destination);
    if (call->succeeded && moved.facts.size && asked->pbase)
        *asked->pbase = moved.facts.base;
    if (call->succeeded && moved.facts.size && asked->psize)
        *asked->psize = moved.facts.size;
}

static void explain_refusal(const struct thread *thread, const struct cuda_call *call,
                            const char *other_way)
{
    enum {
        MOST_EXPLAINED = 8
    };
    static _Atomic unsigned explained;
    uint64_t size = call->error ? moved_at(call->details.destination).facts.size : 0;
    if (!size || error_kills_context(call->error) || explained++ >= MOST_EXPLAINED)
        return;
    char *reason = alloc_format("%s failed for a buffer of %s, which check=memory has moved",
                                thread->current.api->name, counted(size, "byte", "bytes").text);
    char *help = alloc_format("%scheck-except=%llu leaves buffers of that size alone", other_way,
                              (unsigned long long)size);
    record_not_traced(reason, help);
    free(reason);
    free(help);
}

static void after_using(struct thread *thread, const struct cuda_call *call)
{
    explain_refusal(thread, call, "");
}

/* A padded buffer would be shared, but the other process would get the start of its padding. */
static void before_sharing(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    const cuIpcGetMemHandle_params *asked = call->parameters;
    if (moved_at(call->details.destination).backing.kind == BACKING_PADDED)
        parameters_replace(call, &(cuIpcGetMemHandle_params){asked->pHandle, 0}, sizeof *asked);
}

static void after_creating_texture(struct thread *thread, const struct cuda_call *call)
{
    if (moved_at(call->details.destination).facts.base % FULL_ALIGNMENT)
        explain_refusal(thread, call, "check-align=full aligns it for textures, and ");
}

/* Only a whole allocation can be attached. */
static void before_attaching(struct thread *thread, const struct cuda_call *call)
{
    SUBMIT_WORK.enter(thread, call);
    cuStreamAttachMemAsync_params whole = *(const cuStreamAttachMemAsync_params *)call->parameters;
    struct moved moved = moved_at(whole.dptr);
    if (moved.facts.size && whole.dptr == moved.facts.base &&
        (!whole.length || whole.length == moved.facts.size)) {
        whole.dptr = moved.backing.memory.start;
        whole.length = 0;
        parameters_replace(call, &whole, sizeof whole);
    }
}

static void after_attaching(struct thread *thread, const struct cuda_call *call)
{
    SUBMIT_WORK.exit(thread, call);
}

static void after_opening_pool(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    const cuMemPoolSetAccess_params *asked = call->parameters;
    for (size_t i = 0; checks_are_on() && call->succeeded && i < asked->count; i++)
        if (asked->map[i].flags && asked->map[i].location.type == CU_MEM_LOCATION_TYPE_DEVICE)
            placement_open_to(asked->map[i].location.id);
}

static void before_wanting_memory(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    (void)call;
    quarantine_advance();
    quarantine_release_mappings();
}

const struct handlers ASK_FOR_RANGE = {.exit = after_asking_for_range};
const struct handlers SHARE_MEMORY = {before_sharing, after_using};
const struct handlers USE_AS_ALLOCATED = {.exit = after_using};
const struct handlers CREATE_TEXTURE = {.exit = after_creating_texture};
const struct handlers ATTACH_MEMORY = {before_attaching, after_attaching};
const struct handlers OPEN_POOL = {.exit = after_opening_pool};
const struct handlers WANT_FREE_MEMORY = {.enter = before_wanting_memory};
