/* Rows go by name, so that one build serves whichever CUPTI is loaded. A row also covers its
 * call's per-thread-stream form. */
#include "shim/apis.h"

#include "base/array.h"
#include "base/text.h"
#include "shim/capture.h"
#include "shim/contexts.h"
#include "shim/decode.h"
#include "shim/failures.h"
#include "shim/graphs.h"
#include "shim/kernels.h"
#include "shim/memory.h"
#include "shim/streams.h"
#include "shim/syncs.h"
#include "shim/work.h"

#include <cupti.h>
#include <fnmatch.h>
#include <string.h>

struct row {
    const char *name;
    const struct handlers *handlers;
    decoder *decode;
    int stream_offset;
};

/* clang-format off */
#define API(name, handlers, decode) {#name, handlers, decode, -1}
#define ON_STREAM(name, handlers, decode) {#name, handlers, decode, offsetof(name##_params, hStream)}
/* For calls that CUDA 12's headers lack. Each of their parameters takes a word. */
#define STREAM_IS_WORD(word, name, decode) {#name, &SUBMIT_WORK, decode, (word) * sizeof(void *)}

static const struct row ROWS[] = {
    API(cuLaunchKernel, &SUBMIT_WORK, decode_launch),
    API(cuLaunchKernelEx, &SUBMIT_WORK, decode_launch_with_config),
    API(cuLaunchCooperativeKernel, &SUBMIT_WORK, decode_cooperative_launch),
    API(cuGraphLaunch, &SUBMIT_WORK, decode_graph_launch),
    /* The runtime refuses some launches without asking the driver. */
    API(cudaLaunchKernel, NULL, decode_runtime_launch),
    API(cudaLaunchKernelExC, NULL, decode_runtime_launch_with_config),
    API(cudaLaunchCooperativeKernel, NULL, decode_runtime_cooperative_launch),

    API(cuMemcpy, &SUBMIT_WORK, decode_copy),
    API(cuMemcpyHtoD_v2, &SUBMIT_WORK, decode_copy_to_device),
    API(cuMemcpyDtoH_v2, &SUBMIT_WORK, decode_copy_to_host),
    API(cuMemcpyDtoD_v2, &SUBMIT_WORK, decode_copy_on_device),
    API(cuMemcpyHtoA_v2, &SUBMIT_WORK, decode_shaped_copy),
    API(cuMemcpyAtoH_v2, &SUBMIT_WORK, decode_shaped_copy),
    API(cuMemcpy2D_v2, &SUBMIT_WORK, decode_shaped_copy),
    API(cuMemcpy2DUnaligned_v2, &SUBMIT_WORK, decode_shaped_copy),
    API(cuMemcpy3D_v2, &SUBMIT_WORK, decode_shaped_copy),
    API(cuMemcpyDtoA_v2, &SUBMIT_WORK, decode_shaped_copy_on_device),
    API(cuMemcpyAtoD_v2, &SUBMIT_WORK, decode_shaped_copy_on_device),
    API(cuMemcpyAtoA_v2, &SUBMIT_WORK, decode_shaped_copy_on_device),
    API(cuMemcpyPeer, &SUBMIT_WORK, decode_shaped_copy_on_device),
    API(cuMemcpy3DPeer, &SUBMIT_WORK, decode_shaped_copy_on_device),
    ON_STREAM(cuMemcpyAsync, &SUBMIT_WORK, decode_copy),
    ON_STREAM(cuMemcpyHtoDAsync_v2, &SUBMIT_WORK, decode_copy_to_device),
    ON_STREAM(cuMemcpyDtoHAsync_v2, &SUBMIT_WORK, decode_copy_to_host),
    ON_STREAM(cuMemcpyDtoDAsync_v2, &SUBMIT_WORK, decode_copy_on_device),
    ON_STREAM(cuMemcpyHtoAAsync_v2, &SUBMIT_WORK, decode_shaped_copy),
    ON_STREAM(cuMemcpyAtoHAsync_v2, &SUBMIT_WORK, decode_shaped_copy),
    ON_STREAM(cuMemcpy2DAsync_v2, &SUBMIT_WORK, decode_shaped_copy),
    ON_STREAM(cuMemcpy3DAsync_v2, &SUBMIT_WORK, decode_shaped_copy),
    ON_STREAM(cuMemcpyPeerAsync, &SUBMIT_WORK, decode_shaped_copy),
    ON_STREAM(cuMemcpy3DPeerAsync, &SUBMIT_WORK, decode_shaped_copy),
    STREAM_IS_WORD(8, cuMemcpyBatchAsync, decode_shaped_copy),
    STREAM_IS_WORD(7, cuMemcpyBatchAsync_v2, decode_shaped_copy),
    STREAM_IS_WORD(4, cuMemcpy3DBatchAsync, decode_shaped_copy),
    STREAM_IS_WORD(3, cuMemcpy3DBatchAsync_v2, decode_shaped_copy),

    API(cuMemsetD8_v2, &SUBMIT_WORK, decode_memset_8),
    API(cuMemsetD16_v2, &SUBMIT_WORK, decode_memset_16),
    API(cuMemsetD32_v2, &SUBMIT_WORK, decode_memset_32),
    API(cuMemsetD2D8_v2, &SUBMIT_WORK, decode_shaped_memset),
    API(cuMemsetD2D16_v2, &SUBMIT_WORK, decode_shaped_memset),
    API(cuMemsetD2D32_v2, &SUBMIT_WORK, decode_shaped_memset),
    ON_STREAM(cuMemsetD8Async, &SUBMIT_WORK, decode_memset_8),
    ON_STREAM(cuMemsetD16Async, &SUBMIT_WORK, decode_memset_16),
    ON_STREAM(cuMemsetD32Async, &SUBMIT_WORK, decode_memset_32),
    ON_STREAM(cuMemsetD2D8Async, &SUBMIT_WORK, decode_shaped_memset),
    ON_STREAM(cuMemsetD2D16Async, &SUBMIT_WORK, decode_shaped_memset),
    ON_STREAM(cuMemsetD2D32Async, &SUBMIT_WORK, decode_shaped_memset),

    API(cuCtxSynchronize, &SYNC_CONTEXT, NULL),
    API(cuCtxSynchronize_v2, &SYNC_CONTEXT, decode_first_handle),
    ON_STREAM(cuStreamSynchronize, &SYNC_STREAM, NULL),
    ON_STREAM(cuStreamQuery, &QUERY_STREAM, NULL),
    API(cuEventSynchronize, &SYNC_EVENT, decode_first_handle),
    API(cuEventQuery, &QUERY_EVENT, decode_first_handle),
    ON_STREAM(cuEventRecord, &RECORD_EVENT, decode_first_handle),
    ON_STREAM(cuEventRecordWithFlags, &RECORD_EVENT, decode_first_handle),
    ON_STREAM(cuStreamWaitEvent, &WAIT_FOR_EVENT, decode_awaited_event),
    API(cuEventDestroy_v2, &DESTROY_EVENT, decode_first_handle),

    API(cuStreamCreate, &CREATE_STREAM, decode_new_stream),
    API(cuStreamCreateWithPriority, &CREATE_STREAM, decode_new_stream),
    ON_STREAM(cuStreamDestroy_v2, &DESTROY_STREAM, NULL),
    API(cuDevicePrimaryCtxRetain, &RETAIN_PRIMARY, decode_retained_context),
    API(cuDevicePrimaryCtxRelease, &RELEASE_PRIMARY, decode_device),
    API(cuDevicePrimaryCtxRelease_v2, &RELEASE_PRIMARY, decode_device),
    API(cuDevicePrimaryCtxReset, &RESET_PRIMARY, decode_device),
    API(cuDevicePrimaryCtxReset_v2, &RESET_PRIMARY, decode_device),
    API(cuCtxDestroy_v2, &DESTROY_CONTEXT, decode_first_handle),
    API(cuCtxSetLimit, &SET_LIMIT, decode_limit),

    API(cuMemAlloc_v2, &ALLOCATE, decode_device_allocation),
    API(cuMemAllocPitch_v2, &ALLOCATE, decode_pitched_allocation),
    API(cuMemAllocAsync, &ALLOCATE, decode_pool_allocation),
    API(cuMemAllocFromPoolAsync, &ALLOCATE, decode_pool_allocation),
    API(cuMemAllocManaged, &ALLOCATE, decode_managed_allocation),
    API(cuMemAllocHost_v2, &ALLOCATE, decode_pinned_allocation),
    API(cuMemHostAlloc, &ALLOCATE, decode_pinned_allocation),
    API(cuMemHostRegister_v2, &ALLOCATE, decode_registration),
    API(cuMemMap, &ALLOCATE, decode_mapping),
    API(cuMemFree_v2, &FREE, decode_free),
    API(cuMemFreeHost, &FREE, decode_free),
    API(cuMemHostUnregister, &FREE, decode_free),
    API(cuMemUnmap, &FREE, decode_unmapping),
    ON_STREAM(cuMemFreeAsync, &FREE, decode_async_free),

    API(cuLibraryGetKernel, &LOOK_UP_KERNEL, decode_look_up),
    API(cuModuleGetFunction, &LOOK_UP_KERNEL, decode_look_up),
    API(cuLibraryUnload, &UNLOAD_CODE, NULL),
    API(cuModuleUnload, &UNLOAD_CODE, NULL),
    API(cuFuncSetAttribute, NULL, decode_function_attribute),
    API(cuKernelSetAttribute, NULL, decode_kernel_attribute),

    ON_STREAM(cuStreamBeginCapture, &BEGIN_CAPTURE, NULL),
    ON_STREAM(cuStreamBeginCapture_v2, &BEGIN_CAPTURE, NULL),
    ON_STREAM(cuStreamBeginCaptureToGraph, &BEGIN_CAPTURE, NULL),
    ON_STREAM(cuStreamEndCapture, &END_CAPTURE, NULL),
    API(cuGraphInstantiate, &INSTANTIATE_GRAPH, decode_instantiation),
    API(cuGraphInstantiate_v2, &INSTANTIATE_GRAPH, decode_instantiation),
    API(cuGraphInstantiateWithFlags, &INSTANTIATE_GRAPH, decode_instantiation_with_flags),
    API(cuGraphInstantiateWithParams, &INSTANTIATE_GRAPH, decode_instantiation_with_parameters),
    API(cuGraphExecUpdate, &UPDATE_GRAPH, decode_graph_update),
    API(cuGraphExecUpdate_v2, &UPDATE_GRAPH, decode_graph_update),
    API(cuGraphExecKernelNodeSetParams_v2, &UPDATE_GRAPH_NODE, decode_kernel_node_update),
    API(cuGraphExecNodeSetParams, &UPDATE_GRAPH_NODE, decode_node_update),
    API(cuGraphExecDestroy, &DESTROY_GRAPH, decode_first_handle),
};

/* Any other call is followed only to see its result, since any can be the first to meet a fault.
 * These are not: frameworks or the tracer make them constantly, or they return something else than an error. */
static const char *const UNFOLLOWED[] = {
    "cudaGetDevice", "cudaGetDeviceCount", "cuDevice*Get*", "cuCtxGet*", "*Current", "*GetAttribute",
    "cuKernelGet*", "cuOccupancy*", "cuStreamWriteValue32",
 "cuStreamIsCapturing", "*ExchangeStreamCaptureMode",
    "*GetProcAddress", "*EntryPoint*", "*ExportTable", "*Version", "*GetError*",
    "cudaCreateChannelDesc", "__*", "*INVALID*", "*SIZE*",
};

/* The calls whose failure is an api-error. */
static const struct {
    const char *glob;
    enum api_family family;
} FAMILIES[] = {
    {"cudaMemcpy*", API_COPY}, {"cuMemcpy*", API_COPY},
    {"cudaMemset*", API_MEMSET}, {"cuMemset*", API_MEMSET},
    {"cudaFree*", API_FREE}, {"cuMemFree*", API_FREE},
    {"cu*FuncSetAttribute", API_ATTRIBUTE}, {"cuKernelSetAttribute", API_ATTRIBUTE},
    {"cu*SetLimit", API_LIMIT},
    {"cu*Synchronize", API_ORDERING}, {"cu*StreamWaitEvent", API_ORDERING},
    {"cudaEventRecord*", API_ORDERING}, {"cuEventRecord*", API_ORDERING},
    {"cu*GraphLaunch", API_GRAPH},
};
/* clang-format on */

static void cut_at(char *name, const char *suffix)
{
    char *found = strstr(name, suffix);
    if (found)
        *found = '\0';
}

static bool is_unfollowed(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(UNFOLLOWED); i++)
        if (fnmatch(UNFOLLOWED[i], name, 0) == 0)
            return true;
    return false;
}

static uint32_t family_of(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        if (fnmatch(FAMILIES[i].glob, name, 0) == 0)
            return FAMILIES[i].family;
    return API_OTHER;
}

bool api_describe(const char *cupti_name, bool is_runtime, struct traced_api *api)
{
    char *name = alloc_string(cupti_name);
    *api = (struct traced_api){
        .stream_offset = -1, .is_runtime = is_runtime, .per_thread = strstr(name, "_pt")};
    cut_at(name, "_pt");
    if (is_runtime)
        cut_at(name, "_v");
    const struct row *row = ROWS;
    while (row < ROWS + COUNT_OF(ROWS) && strcmp(row->name, name) != 0)
        row++;
    cut_at(name, "_v");
    api->reads_error =
        strcmp(name, "cudaGetLastError") == 0 || strcmp(name, "cudaPeekAtLastError") == 0;
    if (row < ROWS + COUNT_OF(ROWS)) {
        api->handlers = row->handlers;
        api->decode = row->decode;
        api->stream_offset = row->stream_offset;
    } else if (!api->reads_error && is_unfollowed(name)) {
        free(name);
        return false;
    }
    api->name = name;
    api->family = family_of(name);
    return true;
}
