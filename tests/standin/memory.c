/* libcuda.so.1: memory, copies and memsets. Unless STANDIN has "contents", only pinned memory holds
 * values, a copy moves one word, and a free does not wait. */
#include "gpu.h"

#include <stdio.h>
#include <unistd.h>

#define DEVICE_MEMORY UINT64_C(0x500000000000)
#define RESERVED_MEMORY UINT64_C(0x510000000000)

enum {
    LARGE = 2 << 20
};

struct range {
    CUdeviceptr start;
    size_t size;
    bool is_in_host, is_from_pool;
};

typedef LIST(struct range) ranges;

static ranges pinned, mapped, allocated, unmapped;
static size_t used_bytes;
static CUdeviceptr next_address = DEVICE_MEMORY, last_freed;
_Atomic bool has_launched;

static struct range *range_at(const ranges *list, CUdeviceptr address)
{
    for (size_t i = list->count; i-- > 0;)
        if (address - list->items[i].start < list->items[i].size)
            return &list->items[i];
    return NULL;
}

uint32_t *word_at(CUdeviceptr address)
{
    return range_at(&pinned, address) ? (uint32_t *)address : NULL;
}

bool address_is_valid(CUdeviceptr address)
{
    return word_at(address) || range_at(&mapped, address) ||
           (address >= DEVICE_MEMORY && address < next_address && address != last_freed &&
            !range_at(&unmapped, address));
}

bool address_is_on_device(CUdeviceptr address)
{
    return address - DEVICE_MEMORY < UINT64_C(3) << 40;
}

static CUresult add_range(ranges *list, CUdeviceptr start, size_t size)
{
    PUSH(*list, ((struct range){start, size}));
    return CUDA_SUCCESS;
}

static size_t free_bytes(void)
{
    return (standin_has("small-gpu") ? (size_t)256 << 20 : (size_t)1 << 40) - used_bytes;
}

static CUresult take_memory(CUdeviceptr *address, size_t bytes)
{
    if (bytes >= free_bytes())
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = next_address;
    next_address += (bytes + 511) / 512 * 512;
    if (standin_has("contents")) {
        used_bytes += bytes;
        add_range(&allocated, *address, bytes);
    }
    return CUDA_SUCCESS;
}

static CUresult take_memory_now(CUdeviceptr *address, size_t bytes)
{
    CUresult error = standin_has("contents") ? check_captures(NULL) : CUDA_SUCCESS;
    return error ? error : take_memory(address, bytes);
}

static CUresult give_back(CUdeviceptr address)
{
    struct range *range = range_at(&allocated, address);
    if (!standin_has("contents"))
        return last_freed == address || word_at(address) ? CUDA_ERROR_INVALID_VALUE
                                                         : SET(&last_freed, address);
    if (!range || range->start != address)
        return address ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    /* Small allocations share their pages. */
    if (range->size >= LARGE)
        add_range(&unmapped, address, range->size);
    used_bytes -= range->size;
    return SET(&range->size, 0);
}

static CUresult wait_for_context(void)
{
    CUresult error = standin_has("contents") ? check_captures(NULL) : CUDA_SUCCESS;
    return error || !standin_has("contents") ? error : gpu_wait(all_work_of(current_context()));
}

static CUresult wait_and_give_back(CUdeviceptr address)
{
    const struct range *range = range_at(&allocated, address);
    CUresult error = range && range->is_from_pool ? CUDA_SUCCESS : wait_for_context();
    return error ? error : give_back(address);
}

/* As in the real driver, these calls read their arguments after the callback, as `in`. */
#define REREADING(name, result, ...)                                                               \
    name##_params first = {__VA_ARGS__}, shown = first,                                            \
                  *in = standin_has("ignores-changes") ? &first : &shown;                          \
    TRACED(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, NULL, &shown, LOCKED(result))

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    REREADING(cuMemAlloc_v2, take_memory_now(in->dptr, in->bytesize), dptr, bytesize);
}

CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned flags)
{
    REREADING(cuMemAllocManaged, take_memory_now(in->dptr, in->bytesize), dptr, bytesize, flags);
}

CUresult cuMemAllocPitch(CUdeviceptr *dptr, size_t *pPitch, size_t WidthInBytes, size_t Height,
                         unsigned ElementSizeBytes)
{
    REREADING(
        cuMemAllocPitch_v2,
        take_memory(in->dptr, (*in->pPitch = (in->WidthInBytes + 511) / 512 * 512) * in->Height),
        dptr, pPitch, WidthInBytes, Height);
}

/* Memory that a graph allocates does not exist until the graph runs. */
static CUresult take_from_pool(CUdeviceptr *address, size_t bytes, CUstream stream)
{
    CUresult error = take_memory(address, bytes);
    if (!error && range_at(&allocated, *address))
        range_at(&allocated, *address)->is_from_pool = true;
    if (stream_of(stream)->capture && !stream_of(stream)->capture->is_over)
        last_freed = *address;
    return error ? error : submit(stream, (struct work){CU_GRAPH_NODE_TYPE_MEM_ALLOC});
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream)
{
    REREADING(cuMemAllocAsync, take_from_pool(in->dptr, in->bytesize, hStream), dptr, bytesize,
              hStream);
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool_out, CUdevice dev)
{
    return SET(pool_out, (CUmemoryPool)&allocated);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *dptr, size_t bytesize, CUmemoryPool pool,
                                 CUstream hStream)
{
    REREADING(cuMemAllocFromPoolAsync, take_from_pool(in->dptr, in->bytesize, hStream), dptr,
              bytesize, pool, hStream);
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    REREADING(cuMemFree_v2, wait_and_give_back(in->dptr), dptr);
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream)
{
    REREADING(cuMemFreeAsync, give_back(in->dptr), dptr, hStream);
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
    REREADING(cuMemHostAlloc,
              add_range(&pinned, (CUdeviceptr)(*in->pp = kept(in->bytesize)), in->bytesize), pp,
              bytesize, Flags);
}

static CUresult unpin(CUdeviceptr address)
{
    struct range *range = wait_for_context() ? NULL : range_at(&pinned, address);
    return range && range->start == address ? SET(&range->size, 0)
           : gpu_fault                      ? (CUresult)gpu_fault
                                            : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemFreeHost(void *p)
{
    REREADING(cuMemFreeHost, unpin((CUdeviceptr)in->p), p);
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    DRIVER(cuMemGetInfo_v2, SET(total, (*free = free_bytes()) + used_bytes), free, total);
}

static CUresult find_range(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    const struct range *range = range_at(&allocated, address);
    range = range ? range : range_at(&mapped, address);
    return range ? (*base = range->start, SET(size, range->size)) : CUDA_ERROR_NOT_FOUND;
}

CUresult cuMemGetAddressRange(CUdeviceptr *pbase, size_t *psize, CUdeviceptr dptr)
{
    DRIVER(cuMemGetAddressRange_v2, find_range(pbase, psize, dptr), pbase, psize, dptr);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr)
{
    REREADING(cuIpcGetMemHandle, !range_at(&allocated, in->dptr), pHandle, dptr);
}

CUresult cuTexObjectCreate(CUtexObject *pTexObject, const CUDA_RESOURCE_DESC *pResDesc,
                           const CUDA_TEXTURE_DESC *pTexDesc,
                           const CUDA_RESOURCE_VIEW_DESC *pResViewDesc)
{
    DRIVER(cuTexObjectCreate, pResDesc->res.linear.devPtr % 512 != 0, pTexObject, pResDesc);
}

static CUresult attach(CUstream stream, CUdeviceptr address)
{
    const struct range *range = range_at(&allocated, address);
    return range && range->start == address
               ? submit(stream, (struct work){CU_GRAPH_NODE_TYPE_EMPTY})
               : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamAttachMemAsync(CUstream hStream, CUdeviceptr dptr, size_t length, unsigned flags)
{
    REREADING(cuStreamAttachMemAsync, attach(hStream, in->dptr), hStream, dptr, length, flags);
}

static CUresult pin(void *memory, size_t bytes)
{
    CUresult error = standin_has("no-markers") ? CUDA_ERROR_NOT_SUPPORTED : check_captures(NULL);
    return error ? error : add_range(&pinned, (CUdeviceptr)memory, bytes);
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags)
{
    while (standin_has("stuck-registration") && !has_launched)
        usleep(1000);
    DRIVER(cuMemHostRegister_v2, pin(p, bytesize), p, bytesize);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned Flags)
{
    return SET(pdptr, (CUdeviceptr)p);
}

/* A module's variable lies where memory was last freed. */
CUresult cuModuleGetGlobal(CUdeviceptr *dptr, size_t *bytes, CUmodule hmod, const char *name)
{
    DRIVER(cuModuleGetGlobal_v2, add_range(&mapped, *dptr = last_freed, *bytes = 512), dptr, bytes);
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr)
{
    return LOCKED(
        SET((unsigned *)*data, word_at(ptr) || range_at(&mapped, ptr) || range_at(&allocated, ptr)
                                   ? CU_MEMORYTYPE_DEVICE
                                   : 0));
}

/* ---- Virtual memory. A handle is whether it lies in the host ---- */

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags)
{
    static _Atomic CUdeviceptr next = RESERVED_MEMORY;
    return standin_has("no-mappings") ? CUDA_ERROR_NOT_SUPPORTED
                                      : SET(ptr, addr ? addr : (next += size) - size);
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size)
{
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags)
{
    *handle = prop->location.type != CU_MEM_LOCATION_TYPE_DEVICE;
    if (*handle)
        return standin_has("no-host-mappings") ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    DRIVER(cuMemCreate, size > free_bytes() ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS, handle, size,
           prop);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
    if (desc->location.id && standin_has("tells-of-access"))
        dprintf(STDOUT_FILENO, "device %d may use a mapping\n", desc->location.id);
    return CUDA_SUCCESS;
}

static CUresult map(CUdeviceptr start, size_t size, bool is_in_host)
{
    PUSH(mapped, ((struct range){start, size, is_in_host}));
    return SET(&used_bytes, used_bytes + (is_in_host ? 0 : size));
}

static CUresult unmap(CUdeviceptr start, size_t size)
{
    for (struct range *range; size && (range = range_at(&mapped, start));) {
        used_bytes -= range->is_in_host ? 0 : range->size;
        start += range->size;
        size -= range->size;
        *range = mapped.items[--mapped.count];
    }
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    DRIVER(cuMemMap, map(ptr, size, handle), ptr, size);
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size)
{
    DRIVER(cuMemUnmap, unmap(ptr, size), ptr, size);
}

/* ---- Copies and memsets ---- */

/* What lies in ordinary host memory is copied before the call returns. */
static CUresult transfer(struct work work, CUstream stream, bool waits)
{
    CUdeviceptr ends[] = {work.target, work.source ? work.source : work.target};
    for (size_t i = 0; i < 2; i++) {
        if (!address_is_on_device(ends[i]))
            waits |= !word_at(ends[i]);
        else if (!address_is_valid(ends[i]) || !address_is_valid(ends[i] + work.size - 1))
            return CUDA_ERROR_INVALID_VALUE;
    }
    CUresult error = submit(stream, work);
    return error || !waits ? error : gpu_wait(stream_of(stream)->last);
}

static CUresult copy(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream,
                     bool waits)
{
    struct work work = {CU_GRAPH_NODE_TYPE_MEMCPY, .target = target, .source = source};
    if (size && standin_has("contents")) {
        work.size = size;
        return transfer(work, stream, waits);
    }
    if (!address_is_valid(target) || (source && !address_is_valid(source)))
        return CUDA_ERROR_INVALID_VALUE;
    return waits ? submit_and_wait(work) : submit(stream, work);
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount)
{
    DRIVER(cuMemcpy, copy(dst, src, ByteCount, NULL, true), dst, src, ByteCount);
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
    DRIVER(cuMemcpyDtoH_v2, copy((CUdeviceptr)dstHost, srcDevice, ByteCount, NULL, true), dstHost,
           srcDevice, ByteCount);
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
    DRIVER(cuMemcpyHtoD_v2, copy(dstDevice, (CUdeviceptr)srcHost, ByteCount, NULL, true), dstDevice,
           srcHost, ByteCount);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    DRIVER(cuMemcpyDtoHAsync_v2, copy((CUdeviceptr)dstHost, srcDevice, ByteCount, hStream, false),
           dstHost, srcDevice, ByteCount, hStream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream)
{
    DRIVER(cuMemcpyDtoDAsync_v2, copy(dstDevice, srcDevice, ByteCount, hStream, false), dstDevice,
           srcDevice, ByteCount, hStream);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *pCopy, CUstream hStream)
{
    DRIVER(cuMemcpy2DAsync_v2,
           copy(pCopy->dstDevice, pCopy->srcDevice, pCopy->WidthInBytes, hStream, false), pCopy,
           hStream);
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
    DRIVER(cuMemcpyAsync, copy(dst, src, ByteCount, hStream, false), dst, src, ByteCount, hStream);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
    struct work work = {CU_GRAPH_NODE_TYPE_MEMSET, .target = dstDevice, .value = uc, .size = N,
                        .width = 1};
    DRIVER(cuMemsetD8Async, N ? transfer(work, hStream, false) : CUDA_SUCCESS, dstDevice, uc, N,
           hStream);
}

CUresult cuMemsetD16Async(CUdeviceptr dstDevice, unsigned short us, size_t N, CUstream hStream)
{
    struct work work = {CU_GRAPH_NODE_TYPE_MEMSET, .target = dstDevice, .value = us, .size = 2 * N,
                        .width = 2};
    DRIVER(cuMemsetD16Async, N ? transfer(work, hStream, false) : CUDA_SUCCESS, dstDevice, us, N,
           hStream);
}

CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned ui, size_t N, CUstream hStream)
{
    struct work work = {CU_GRAPH_NODE_TYPE_MEMSET, .target = dstDevice, .value = ui};
    DRIVER(cuMemsetD32Async, N ? submit(hStream, work) : CUDA_SUCCESS, dstDevice, ui, N, hStream);
}

CUresult cuMemPrefetchAsync(CUdeviceptr devPtr, size_t count, CUmemLocation location,
                            unsigned flags, CUstream hStream)
{
    DRIVER(cuMemPrefetchAsync_v2, copy(devPtr, 0, 0, hStream, false), devPtr, count, location,
           flags, hStream);
}
