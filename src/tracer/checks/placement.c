#include "tracer/checks/placement.h"

#include "cuda/driver.h"
#include "tracer/checks/budget.h"
#include "tracer/checks/patterns.h"
#include "tracer/checks/quarantine.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"

#include <stdatomic.h>
#include <unistd.h>

enum {
    LEAST_ALIGNMENT = 16,
    SPARE_PAGES = 2 /* for the stand-in, and the driver's own tables */
};

static _Atomic uint64_t peers;

static uint64_t aligned_size(const struct buffer *buffer)
{
    return round_up(buffer->facts.size,
                    tracer_options.check_align == ALIGN_FULLY ? FULL_ALIGNMENT : LEAST_ALIGNMENT);
}

static struct account read_account(const struct buffer *buffer)
{
    lock_take(&buffers_lock);
    struct account account = *account_of(buffer);
    lock_release(&buffers_lock);
    return account;
}

static bool can_afford(const struct buffer *buffer, uint64_t bytes)
{
    struct account account = read_account(buffer);
    return account.added + bytes <= account.limit;
}

/* A pool may hold host or managed memory, or another device's. */
static bool pool_is_on_device(const struct details *request, CUdevice device)
{
    struct backing trial;
    if (backing_allocate(&trial, request, 1))
        return false;
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED};
    int type = 0, ordinal = 0, is_managed = 0;
    driver.cuPointerGetAttributes(COUNT_OF(asked), asked, (void *[]){&type, &ordinal, &is_managed},
                                  trial.memory.start);
    driver.cuMemFreeAsync(trial.memory.start, request->stream);
    return type == CU_MEMORYTYPE_DEVICE && ordinal == device && !is_managed;
}

static CUresult guard(struct buffer *buffer, uint64_t in_host)
{
    uint64_t size = round_up(buffer->facts.size, GPU_PAGE);
    CUresult result = !in_host && quarantine_reuse(buffer, size)
                          ? CUDA_SUCCESS
                          : backing_map(&buffer->backing, buffer->context->device, size, in_host);
    buffer->facts.base = buffer->backing.memory.end - aligned_size(buffer);
    return result;
}

static uint64_t host_page(void)
{
    return (uint64_t)sysconf(_SC_PAGESIZE);
}

/* Programs count on large host buffers being aligned to a page. */
static CUresult pad(struct buffer *buffer, const struct details *request, bool is_wide)
{
    uint64_t size = buffer->facts.size;
    uint64_t before =
        request->memory != MEMORY_DEVICE && size >= host_page() ? host_page() : LEADING_BYTES;
    CUresult result =
        is_wide ? backing_allocate_apart(&buffer->backing, buffer->context->device, request,
                                         before + size + GPU_PAGE)
                : backing_allocate(&buffer->backing, request, before + size + LEADING_BYTES);
    buffer->facts.base = buffer->backing.memory.start + before;
    buffer->is_wide = is_wide;
    return result;
}

static CUresult place_well(struct buffer *buffer, const struct details *request, bool can_guard)
{
    uint64_t size = buffer->facts.size;
    if (request->memory != MEMORY_DEVICE &&
        can_afford(buffer, host_page() + 2 * (uint64_t)GPU_PAGE) && !pad(buffer, request, true))
        return CUDA_SUCCESS;
    CUresult result = can_guard && can_afford(buffer, round_up(size, GPU_PAGE) - size)
                          ? guard(buffer, 0)
                          : CUDA_ERROR_NOT_PERMITTED;
    if (result == CUDA_ERROR_OUT_OF_MEMORY && quarantine_holds_memory()) {
        quarantine_release_all();
        result = guard(buffer, 0);
    }
    static _Atomic bool has_said;
    if (result == CUDA_ERROR_NOT_SUPPORTED && !atomic_exchange(&has_said, true))
        record_not_traced("check=memory has only pattern bytes here, as this GPU or driver cannot "
                          "map memory for guards",
                          NULL);
    return result ? pad(buffer, request, false) : result;
}

/* Live guards cannot be given back. What they have taken is made up for from the host's memory. */
static CUresult place_partly_in_host(struct buffer *buffer)
{
    size_t free_bytes = 0, total = 0;
    uint64_t added = read_account(buffer).added, size = round_up(buffer->facts.size, GPU_PAGE);
    if (!added || driver.cuMemGetInfo(&free_bytes, &total) || size > free_bytes + added)
        return CUDA_ERROR_OUT_OF_MEMORY;
    uint64_t pages = free_bytes / GPU_PAGE,
             on_device = (pages > SPARE_PAGES ? pages - SPARE_PAGES : 0) * GPU_PAGE;
    CUresult result = guard(buffer, size > on_device ? size - on_device : GPU_PAGE);
    static _Atomic bool has_said;
    if (result)
        record_not_traced(
            "an allocation failed, and check=memory holds enough memory to be the cause",
            "lower check-budget");
    else if (!atomic_exchange(&has_said, true))
        record_text(EVENT_REMARK, "guards have used up the GPU's memory, so part of a buffer lies "
                                  "in the host's, which is slow; "
                                  "a lower check-budget avoids that");
    return result;
}

bool place_buffer(struct buffer *buffer, const struct details *request)
{
    budget_open(buffer);
    /* Memory that is freed in a stream's order would natively be in use again by now. */
    if (buffer->is_from_pool && !quarantine_wait_for_room(buffer))
        return false;
    bool can_guard = request->memory == MEMORY_DEVICE &&
                     (!buffer->is_from_pool || pool_is_on_device(request, buffer->context->device));
    CUresult result = place_well(buffer, request, can_guard);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && quarantine_holds_memory()) {
        quarantine_release_all();
        result = place_well(buffer, request, can_guard);
    }
    if (result == CUDA_ERROR_OUT_OF_MEMORY && can_guard)
        result = place_partly_in_host(buffer);
    if (result)
        return false;
    lock_take(&buffers_lock);
    buffers_add(buffer);
    budget_charge(buffer);
    if (buffer->facts.base % PROMISED_ALIGNMENT &&
        !(atomic_fetch_or(&running_checks, ALIGNMENT_WAS_LOWERED) & ALIGNMENT_WAS_LOWERED))
        record_check_counts(record_kept);
    struct backing opened = buffer->backing;
    buffer->backing.peers |= peers;
    lock_release(&buffers_lock);
    backing_let_in(&opened, buffer->backing.peers);
    if (request->memory == MEMORY_DEVICE)
        quarantine_trim(buffer);
    return true;
}

struct backings {
    ARRAY(struct backing) list;
};

static void list_mapping(struct buffer *buffer, void *backings)
{
    if (buffer->backing.kind == BACKING_GUARDED && buffer->state != BUFFER_GONE)
        ARRAY_APPEND(&((struct backings *)backings)->list, buffer->backing);
}

void placement_open_to(CUdevice peer)
{
    struct backings backings = {0};
    uint64_t bit = UINT64_C(1) << (unsigned)peer % MOST_DEVICES;
    lock_take(&buffers_lock);
    if (!(atomic_fetch_or(&peers, bit) & bit))
        buffers_visit(list_mapping, &backings);
    lock_release(&buffers_lock);
    FOR_EACH (backing, &backings.list)
        backing_let_in(backing, bit);
    ARRAY_FREE(&backings.list);
}
