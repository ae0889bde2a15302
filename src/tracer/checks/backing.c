#include "tracer/checks/backing.h"

#include "cuda/driver.h"
#include "tracer/model/context_use.h"

/* Addresses cost nothing, and with wide gaps a far overrun rarely lands in another buffer. */
enum {
    GAP = 64 << 20,
    HIGHEST_PRIORITY = -100 /* the driver takes the nearest that there is */
};

static CUresult map_part(CUdeviceptr address, uint64_t size, CUmemLocation location)
{
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    CUresult result = size ? driver.cuMemCreate(&handle, size, &properties, 0) : CUDA_SUCCESS;
    if (!size || result)
        return result;
    result = driver.cuMemMap(address, size, 0, handle, 0);
    driver.cuMemRelease(handle);
    return result;
}

static CUresult grant(const struct backing *backing, CUdevice device)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return driver.cuMemSetAccess(backing->memory.start, span_size(backing->memory), &access, 1);
}

CUresult backing_map(struct backing *backing, CUdevice device, uint64_t size, uint64_t in_host)
{
    CUdeviceptr start;
    CUresult result = driver.cuMemAddressReserve(&start, GAP + size + GAP, GPU_PAGE, 0, 0);
    if (result)
        return result;
    struct backing made = {BACKING_GUARDED,
                           {start + GAP, start + GAP},
                           {start, start + GAP + size + GAP},
                           .holds_addresses = true};
    if (!(result = map_part(made.memory.end, size - in_host,
                            (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, device})))
        made.memory.end += size - in_host;
    if (!result && !(result = map_part(made.memory.end, in_host,
                                       (CUmemLocation){CU_MEM_LOCATION_TYPE_HOST_NUMA})))
        made.memory.end += in_host;
    if (!result && !(result = grant(&made, device))) {
        *backing = made;
        return CUDA_SUCCESS;
    }
    if (span_size(made.memory))
        backing_unmap(&made);
    backing_give_up_addresses(&made);
    return result;
}

void backing_unmap(const struct backing *backing)
{
    driver.cuMemUnmap(backing->memory.start, span_size(backing->memory));
}

void backing_give_up_addresses(const struct backing *backing)
{
    if (backing->holds_addresses)
        driver.cuMemAddressFree(backing->reach.start, span_size(backing->reach));
}

/* One at a time, since some may have no way to this device. */
void backing_let_in(struct backing *backing, uint64_t peers)
{
    for (uint64_t missing = peers & ~backing->peers; missing && backing->kind == BACKING_GUARDED;
         missing &= missing - 1)
        grant(backing, __builtin_ctzll(missing));
    backing->peers |= peers;
}

static CUresult allocate(CUdeviceptr *start, const struct details *request, uint64_t size)
{
    if (request->allocator == ALLOCATOR_POOL)
        return request->handle
                   ? driver.cuMemAllocFromPoolAsync(start, size, request->handle, request->stream)
                   : driver.cuMemAllocAsync(start, size, request->stream);
    if (request->memory == MEMORY_MANAGED)
        return driver.cuMemAllocManaged(start, size, request->flags);
    if (request->memory == MEMORY_PINNED)
        return driver.cuMemHostAlloc((void **)start, size, request->flags);
    return driver.cuMemAlloc(start, size);
}

CUresult backing_allocate(struct backing *backing, const struct details *request, uint64_t size)
{
    CUdeviceptr start = 0;
    CUresult result = allocate(&start, request, size);
    if (!result)
        *backing = (struct backing){BACKING_PADDED, {start, start + size}, {start, start + size}};
    return result;
}

/* The driver keeps the addresses of smaller managed allocations for itself. Where managed pages
 * come into being on first use, a gap that nothing touches takes no memory. */
CUresult backing_allocate_apart(struct backing *backing, CUdevice device,
                                const struct details *request, uint64_t size)
{
    int pages_on_demand = 0;
    if (request->memory == MEMORY_MANAGED)
        driver.cuDeviceGetAttribute(&pages_on_demand, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
                                    device);
    uint64_t gap = pages_on_demand ? GAP : 0;
    CUresult result = backing_allocate(backing, request, round_up(size, GPU_PAGE) + gap);
    if (!result)
        backing->memory.end -= gap;
    return result;
}

void backing_hold_addresses(struct backing *backing)
{
    CUdeviceptr start;
    if (driver.cuMemAddressReserve(&start, span_size(backing->reach), 0, backing->reach.start, 0))
        return;
    backing->holds_addresses = start == backing->reach.start;
    if (!backing->holds_addresses)
        driver.cuMemAddressFree(start, span_size(backing->reach));
}

CUstream own_stream_of(struct context *context)
{
    CUstream stream = context->own_stream;
    struct context_use use;
    if (stream || context->destroyed || !context_enter(&use, context->handle))
        return context->destroyed ? NULL : stream;
    lock_take(&setup_lock);
    if (!context->own_stream &&
        !driver.cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, HIGHEST_PRIORITY))
        context->own_stream = stream;
    lock_release(&setup_lock);
    context_leave(&use);
    return context->own_stream;
}
