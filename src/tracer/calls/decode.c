#include "tracer/calls/decode.h"

#include "base/peek.h"
#include "tracer/model/kernels.h"

#include <cupti.h>

#define DIM3(from) ((struct dim){(from).x, (from).y, (from).z})

/* ---- Launches ---- */

void decode_cooperative_launch(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuLaunchCooperativeKernel);
    *out = (struct details){WORK_LAUNCH,
                            SITE_COOPERATIVE,
                            .stream = in->hStream,
                            .handle = in->f,
                            .grid = DIM(in, gridDim),
                            .block = DIM(in, blockDim),
                            .parameters = in->kernelParams,
                            .amount = in->sharedMemBytes};
}

void decode_launch(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuLaunchKernel);
    *out = (struct details){WORK_LAUNCH,
                            .stream = in->hStream,
                            .handle = in->f,
                            .grid = DIM(in, gridDim),
                            .block = DIM(in, blockDim),
                            .parameters = in->kernelParams,
                            .extra = in->extra,
                            .amount = in->sharedMemBytes};
}

static void decode_attributes(const CUlaunchAttribute *attributes, unsigned count,
                              struct details *out)
{
    for (const CUlaunchAttribute *next = attributes; attributes && next < attributes + count;
         next++) {
        if (next->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            out->cluster = DIM3(next->value.clusterDim);
        if (next->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && next->value.cooperative)
            out->flags |= SITE_COOPERATIVE;
        if (next->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
            next->value.programmaticStreamSerializationAllowed)
            out->flags |= SITE_OVERLAPS;
        /* The two attributes begin alike. */
        if (next->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT ||
            next->id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)
            out->events[out->events[0] != NULL] = next->value.programmaticEvent.event;
    }
}

void decode_launch_with_config(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuLaunchKernelEx);
    *out = (struct details){WORK_LAUNCH, .handle = in->f, .parameters = in->kernelParams,
                            .extra = in->extra};
    if (!in->config)
        return;
    out->stream = in->config->hStream;
    out->grid = DIM(in->config, gridDim);
    out->block = DIM(in->config, blockDim);
    out->amount = in->config->sharedMemBytes;
    decode_attributes(in->config->attrs, in->config->numAttrs, out);
}

void decode_stored_launch(const struct cuda_call *call, struct details *out)
{
    *out = (struct details){WORK_LAUNCH, .handle = *(void *const *)call->parameters,
                            .grid = {1, 1, 1}};
    kernel_apply_stored_shape(out);
}

void decode_stored_grid_launch(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuLaunchGrid);
    decode_stored_launch(call, out);
    out->grid = (struct dim){(uint32_t)in->grid_width, (uint32_t)in->grid_height, 1};
}

void decode_block_shape(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuFuncSetBlockShape);
    *out = (struct details){.handle = in->hfunc,
                            .block = {(uint32_t)in->x, (uint32_t)in->y, (uint32_t)in->z}};
}

void decode_shared_size(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuFuncSetSharedSize);
    *out = (struct details){.handle = in->hfunc, .amount = in->bytes};
}

void decode_launch_on_device(const CUDA_LAUNCH_PARAMS *in, struct details *out)
{
    *out = (struct details){WORK_LAUNCH,
                            SITE_COOPERATIVE,
                            .stream = in->hStream ? in->hStream : CU_STREAM_LEGACY,
                            .handle = in->function,
                            .grid = DIM(in, gridDim),
                            .block = DIM(in, blockDim),
                            .parameters = in->kernelParams,
                            .amount = in->sharedMemBytes};
}

/* A refusal is told of the first device's launch. */
void decode_launch_on_devices(const struct cuda_call *call, struct details *out)
{
    enum {
        MOST_DEVICES = 1024
    };
    PARAMETERS(cuLaunchCooperativeKernelMultiDevice);
    if (!in->launchParamsList || !in->numDevices || in->numDevices > MOST_DEVICES)
        return;
    decode_launch_on_device(in->launchParamsList, out);
    out->launches = in->launchParamsList;
    out->launch_count = in->numDevices;
}

void decode_runtime_launch(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cudaLaunchKernel_v7000);
    *out = (struct details){WORK_LAUNCH,
                            .stream = in->stream,
                            .handle = (void *)in->func,
                            .grid = DIM3(in->gridDim),
                            .block = DIM3(in->blockDim),
                            .amount = in->sharedMem};
}

void decode_runtime_cooperative_launch(const struct cuda_call *call, struct details *out)
{
    decode_runtime_launch(call, out);
    out->flags = SITE_COOPERATIVE;
}

_Static_assert(sizeof(cudaLaunchAttribute) == sizeof(CUlaunchAttribute),
               "the two APIs share this layout");

void decode_runtime_launch_with_config(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cudaLaunchKernelExC_v11060);
    *out = (struct details){WORK_LAUNCH, .handle = (void *)in->func};
    if (!in->config)
        return;
    out->stream = in->config->stream;
    out->grid = DIM3(in->config->gridDim);
    out->block = DIM3(in->config->blockDim);
    out->amount = in->config->dynamicSmemBytes;
    decode_attributes((const CUlaunchAttribute *)in->config->attrs, in->config->numAttrs, out);
}

void decode_graph_launch(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuGraphLaunch);
    *out = (struct details){WORK_GRAPH, .stream = in->hStream, .handle = in->hGraph};
}

/* ---- Other work ---- */

void decode_operation(const struct cuda_call *call, struct details *out)
{
    (void)call;
    *out = (struct details){WORK_OPERATION};
}

void decode_host_function(const struct cuda_call *call, struct details *out)
{
    (void)call;
    *out = (struct details){WORK_HOST_FUNCTION};
}

void decode_outside_wait(const struct cuda_call *call, struct details *out)
{
    (void)call;
    *out = (struct details){WORK_WAIT};
}

void decode_unknown(const struct cuda_call *call, struct details *out)
{
    (void)call;
    *out = (struct details){WORK_UNKNOWN, .stream = ANY_STREAM};
}

/* ---- Copies and memsets ---- */

/* Only a copy to the host is sure to wait: others may return while the stream is still busy. */
static enum waiting unless_async(const struct cuda_call *call, enum waiting waiting)
{
    return call->api->stream_offset >= 0 ? NEVER_WAITS : waiting;
}

void decode_copy(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuMemcpy);
    *out = (struct details){WORK_COPY,
                            .waiting = unless_async(call, MAY_WAIT),
                            .has_pointers = true,
                            .destination = in->dst,
                            .source = in->src,
                            .amount = in->ByteCount};
}

void decode_copy_to_device(const struct cuda_call *call, struct details *out)
{
    decode_copy(call, out);
    out->direction = COPY_TO_DEVICE;
}

void decode_copy_to_host(const struct cuda_call *call, struct details *out)
{
    decode_copy(call, out);
    out->direction = COPY_TO_HOST;
    out->waiting = unless_async(call, out->amount ? WAITS : MAY_WAIT);
}

void decode_copy_on_device(const struct cuda_call *call, struct details *out)
{
    decode_copy(call, out);
    out->direction = COPY_ON_DEVICE;
    out->waiting = NEVER_WAITS;
}

void decode_shaped_copy(const struct cuda_call *call, struct details *out)
{
    *out = (struct details){WORK_COPY, .waiting = unless_async(call, MAY_WAIT)};
}

void decode_shaped_copy_on_device(const struct cuda_call *call, struct details *out)
{
    (void)call;
    *out = (struct details){WORK_COPY};
}

static enum copy_direction direction_between(CUmemorytype source, CUmemorytype destination)
{
    static const enum copy_direction DIRECTIONS[2][2] = {{COPY_ON_DEVICE, COPY_TO_HOST},
                                                         {COPY_TO_DEVICE, COPY_ANY}};
    return source == CU_MEMORYTYPE_UNIFIED || destination == CU_MEMORYTYPE_UNIFIED
               ? COPY_ANY
               : DIRECTIONS[source == CU_MEMORYTYPE_HOST][destination == CU_MEMORYTYPE_HOST];
}

/* A description that the driver has refused may not be readable. */
void decode_2d_copy(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuMemcpy2D_v2);
    decode_shaped_copy(call, out);
    if (call->succeeded && in->pCopy) {
        out->direction = direction_between(in->pCopy->srcMemoryType, in->pCopy->dstMemoryType);
        out->amount = in->pCopy->WidthInBytes * in->pCopy->Height;
    }
}

void decode_3d_copy(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuMemcpy3D_v2);
    decode_shaped_copy(call, out);
    if (call->succeeded && in->pCopy) {
        out->direction = direction_between(in->pCopy->srcMemoryType, in->pCopy->dstMemoryType);
        out->amount = in->pCopy->WidthInBytes * in->pCopy->Height * in->pCopy->Depth;
    }
}

void decode_peer_copy(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuMemcpyPeer);
    *out = (struct details){WORK_COPY, .direction = COPY_ON_DEVICE, .amount = in->ByteCount};
}

void decode_memset_8(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuMemsetD8_v2);
    *out = (struct details){WORK_MEMSET, .has_pointers = true, .destination = in->dstDevice,
                            .amount = in->N};
}

void decode_memset_16(const struct cuda_call *call, struct details *out)
{
    decode_memset_8(call, out);
    out->amount *= sizeof(uint16_t);
}

void decode_memset_32(const struct cuda_call *call, struct details *out)
{
    decode_memset_8(call, out);
    out->amount *= sizeof(uint32_t);
}

void decode_shaped_memset(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuMemsetD2D8_v2);
    *out = (struct details){WORK_MEMSET, .has_pointers = true, .destination = in->dstDevice};
}

/* ---- Memory ---- */

void decode_device_allocation(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuMemAlloc_v2);
    *out = (struct details){.destination = call->succeeded && in->dptr ? *in->dptr : 0,
                            .amount = in->bytesize,
                            .memory = MEMORY_DEVICE};
}

void decode_pitched_allocation(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuMemAllocPitch_v2);
    *out =
        (struct details){.destination = call->succeeded ? *in->dptr : 0,
                         .amount = (call->succeeded ? *in->pPitch : in->WidthInBytes) * in->Height,
                         .memory = MEMORY_DEVICE,
                         .allocator = ALLOCATOR_PITCHED};
}

void decode_pool_allocation(const struct cuda_call *call, struct details *out)
{
    decode_device_allocation(call, out);
    out->allocator = ALLOCATOR_POOL;
}

void decode_named_pool_allocation(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuMemAllocFromPoolAsync);
    decode_pool_allocation(call, out);
    out->handle = in->pool;
}

void decode_managed_allocation(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuMemAllocManaged);
    decode_device_allocation(call, out);
    out->memory = MEMORY_MANAGED;
    out->flags = in->flags;
}

void decode_pinned_allocation(const struct cuda_call *call, struct details *out)
{
    decode_device_allocation(call, out);
    out->memory = MEMORY_PINNED;
}

void decode_pinned_allocation_with_flags(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuMemHostAlloc);
    decode_pinned_allocation(call, out);
    out->flags = in->Flags;
}

void decode_registration(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuMemHostRegister_v2);
    *out = (struct details){.destination = (uintptr_t)in->p,
                            .amount = in->bytesize,
                            .memory = MEMORY_PINNED,
                            .allocator = ALLOCATOR_REGISTRATION};
}

void decode_mapping(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuMemMap);
    *out = (struct details){.allocator = ALLOCATOR_MAPPING,
                            .destination = in->ptr,
                            .amount = in->size,
                            .memory = MEMORY_DEVICE};
}

void decode_async_free(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuMemFree_v2);
    *out = (struct details){.has_pointers = true, .destination = in->dptr};
}

void decode_free(const struct cuda_call *call, struct details *out)
{
    decode_async_free(call, out);
    out->waiting = MAY_WAIT;
}

void decode_unmapping(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuMemUnmap);
    *out = (struct details){.has_pointers = true, .destination = in->ptr, .amount = in->size};
}

void decode_second_pointer(const struct cuda_call *call, struct details *out)
{
    out->destination = ((const uintptr_t *)call->parameters)[1];
}

void decode_third_pointer(const struct cuda_call *call, struct details *out)
{
    out->destination = ((const uintptr_t *)call->parameters)[2];
}

/* Linear and pitched memory begin alike. */
void decode_texture(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuTexObjectCreate);
    CUDA_RESOURCE_DESC resource;
    if (call->error && peek(&resource, (uintptr_t)in->pResDesc, sizeof resource) &&
        (resource.resType == CU_RESOURCE_TYPE_LINEAR ||
         resource.resType == CU_RESOURCE_TYPE_PITCH2D))
        out->destination = resource.res.linear.devPtr;
}

/* ---- Contexts, streams, events and kernels ---- */

void decode_first_handle(const struct cuda_call *call, struct details *out)
{
    out->handle = *(void *const *)call->parameters;
}

void decode_first_result(const struct cuda_call *call, struct details *out)
{
    out->handle = call->succeeded ? **(void **const *)call->parameters : NULL;
}

void decode_second_handle(const struct cuda_call *call, struct details *out)
{
    out->handle = ((void *const *)call->parameters)[1];
}

void decode_context_and_event(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuCtxRecordEvent);
    *out = (struct details){.handle = in->hCtx, .events = {in->hEvent}};
}

void decode_green_and_event(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuGreenCtxRecordEvent);
    *out = (struct details){.green = in->hCtx, .events = {in->hEvent}};
}

void decode_new_green(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuGreenCtxCreate);
    *out = (struct details){.green = call->succeeded ? *in->phCtx : NULL, .device = in->dev};
}

void decode_new_green_stream(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuGreenCtxStreamCreate);
    *out =
        (struct details){.stream = call->succeeded ? *in->phStream : NULL, .green = in->greenCtx};
}

void decode_device(const struct cuda_call *call, struct details *out)
{
    out->device = *(const CUdevice *)call->parameters;
}

void decode_retained_context(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuDevicePrimaryCtxRetain);
    *out = (struct details){.handle = call->succeeded ? *in->pctx : NULL, .device = in->dev};
}

void decode_new_stream(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuStreamCreate);
    *out = (struct details){.flags = in->Flags, .stream = call->succeeded ? *in->phStream : NULL};
}

void decode_limit(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuCtxSetLimit);
    *out = (struct details){.family = in->limit == CU_LIMIT_PRINTF_FIFO_SIZE ? API_PRINTF_LIMIT
                                                                             : API_LIMIT,
                            .amount = in->value};
}

static struct details attribute_details(void *handle, CUfunction_attribute attribute, int value)
{
    bool opts_in = attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    return (struct details){.family = opts_in ? API_SHARED_OPT_IN : API_ATTRIBUTE,
                            .handle = handle,
                            .amount = value > 0 ? (uint64_t)value : 0};
}

void decode_function_attribute(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuFuncSetAttribute);
    *out = attribute_details(in->hfunc, in->attrib, in->value);
}

void decode_kernel_attribute(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuKernelSetAttribute);
    *out = attribute_details(in->kernel, in->attrib, in->val);
}

void decode_look_up(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuModuleGetFunction);
    out->name = in->name;
}
