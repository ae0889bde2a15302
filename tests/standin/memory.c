/* libcuda.so.1: memory, copies and memsets. Only pinned memory holds values, and a copy moves one
 * word. */
#include "gpu.h"

#include <unistd.h>

#define DEVICE_MEMORY UINT64_C(0x500000000000)
#define RESERVED_MEMORY UINT64_C(0x510000000000)

struct range {
    CUdeviceptr start;
    size_t size;
};

typedef LIST(struct range) ranges;

static ranges pinned, mapped;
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
           (address >= DEVICE_MEMORY && address < next_address && address != last_freed);
}

static CUresult add_range(ranges *list, CUdeviceptr start, size_t size)
{
    PUSH(*list, ((struct range){start, size}));
    return CUDA_SUCCESS;
}

static CUresult take_memory(CUdeviceptr *address, size_t bytes)
{
    if (bytes >> 40)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = next_address;
    next_address += (bytes + 511) / 512 * 512;
    return CUDA_SUCCESS;
}

static CUresult give_back(CUdeviceptr address)
{
    return last_freed == address || word_at(address) ? CUDA_ERROR_INVALID_VALUE
                                                     : SET(&last_freed, address);
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    DRIVER(cuMemAlloc_v2, take_memory(dptr, bytesize), dptr, bytesize);
}

CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned flags)
{
    DRIVER(cuMemAllocManaged, take_memory(dptr, bytesize), dptr, bytesize);
}

CUresult cuMemAllocPitch(CUdeviceptr *dptr, size_t *pPitch, size_t WidthInBytes, size_t Height,
                         unsigned ElementSizeBytes)
{
    DRIVER(cuMemAllocPitch_v2, take_memory(dptr, (*pPitch = WidthInBytes) * Height), dptr, pPitch,
           WidthInBytes, Height);
}

/* Memory that a graph allocates does not exist until the graph runs. */
static CUresult take_from_pool(CUdeviceptr *address, size_t bytes, CUstream stream)
{
    take_memory(address, bytes);
    if (stream_of(stream)->capture && !stream_of(stream)->capture->is_over)
        last_freed = *address;
    return submit(stream, (struct work){CU_GRAPH_NODE_TYPE_MEM_ALLOC});
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream)
{
    DRIVER(cuMemAllocAsync, take_from_pool(dptr, bytesize, hStream), dptr, bytesize, hStream);
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    DRIVER(cuMemFree_v2, give_back(dptr), dptr);
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream)
{
    DRIVER(cuMemFreeAsync, give_back(dptr), dptr, hStream);
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
    DRIVER(cuMemHostAlloc, add_range(&pinned, (CUdeviceptr)(*pp = kept(bytesize)), bytesize), pp,
           bytesize);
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
        SET((unsigned *)*data, word_at(ptr) || range_at(&mapped, ptr) ? CU_MEMORYTYPE_DEVICE : 0));
}

/* ---- Virtual memory ---- */

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags)
{
    static _Atomic CUdeviceptr next = RESERVED_MEMORY;
    return SET(ptr, (next += size) - size);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags)
{
    return SET(handle, 1);
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    DRIVER(cuMemMap, add_range(&mapped, ptr, size), ptr, size);
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size)
{
    DRIVER(cuMemUnmap, SET(&range_at(&mapped, ptr)->size, 0), ptr, size);
}

/* ---- Copies and memsets ---- */

static CUresult copy(CUdeviceptr target, CUdeviceptr source, CUstream stream, bool waits)
{
    struct work work = {CU_GRAPH_NODE_TYPE_MEMCPY, .target = target, .source = source};
    if (!address_is_valid(target) || (source && !address_is_valid(source)))
        return CUDA_ERROR_INVALID_VALUE;
    return waits ? submit_and_wait(work) : submit(stream, work);
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount)
{
    DRIVER(cuMemcpy, copy(dst, src, NULL, true), dst, src, ByteCount);
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
    DRIVER(cuMemcpyDtoH_v2, copy((CUdeviceptr)dstHost, srcDevice, NULL, true), dstHost, srcDevice,
           ByteCount);
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
    DRIVER(cuMemcpyHtoD_v2, copy(dstDevice, (CUdeviceptr)srcHost, NULL, true), dstDevice, srcHost,
           ByteCount);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    DRIVER(cuMemcpyDtoHAsync_v2, copy((CUdeviceptr)dstHost, srcDevice, hStream, false), dstHost,
           srcDevice, ByteCount, hStream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream)
{
    DRIVER(cuMemcpyDtoDAsync_v2, copy(dstDevice, srcDevice, hStream, false), dstDevice, srcDevice,
           ByteCount, hStream);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *pCopy, CUstream hStream)
{
    DRIVER(cuMemcpy2DAsync_v2, copy(pCopy->dstDevice, pCopy->srcDevice, hStream, false), pCopy,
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
    DRIVER(cuMemPrefetchAsync_v2, copy(devPtr, 0, hStream, false), devPtr, count, location, flags,
           hStream);
}
