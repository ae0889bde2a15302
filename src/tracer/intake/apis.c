/* Rows go by name, so that one build serves whichever CUPTI is loaded. A row also covers its
 * call's per-thread-stream form. */
#include "tracer/intake/apis.h"

#include "base/array.h"
#include "base/text.h"
#include "tracer/calls/decode.h"
#include "tracer/calls/handlers.h"
#include "tracer/intake/api_names.h"

#include <cupti.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

struct row {
    const char *name;
    const struct handlers *handlers;
    decoder *decode;
    int stream_offset, last_parameter;
};

/* clang-format off */
#define API(name, handlers, decode) {#name, handlers, decode, -1}
#define ON_STREAM(name, handlers, decode) {#name, handlers, decode, offsetof(name##_params, hStream)}
/* For calls that some supported headers lack. Each of their parameters takes a word. */
#define STREAM_IS_WORD(word, name, handlers, decode) {#name, handlers, decode, (word) * sizeof(void *)}
#define OPERATION(word, name) {#name, &SUBMIT_WORK, decode_operation, (word) * sizeof(void *)}
#define NODE(last_parameter, name, handlers, decode) {#name, handlers, decode, -1, last_parameter}

static const struct row ROWS[] = {
    API(cuLaunchKernel, &SUBMIT_WORK, decode_launch),
    API(cuLaunchKernelEx, &SUBMIT_WORK, decode_launch_with_config),
    API(cuLaunchCooperativeKernel, &SUBMIT_WORK, decode_cooperative_launch),
    API(cuLaunchCooperativeKernelMultiDevice, &SUBMIT_ON_DEVICES, decode_launch_on_devices),
    API(cuLaunch, &SUBMIT_WORK, decode_stored_launch),
    API(cuLaunchGrid, &SUBMIT_WORK, decode_stored_grid_launch),
    ON_STREAM(cuLaunchGridAsync, &SUBMIT_WORK, decode_stored_grid_launch),
    API(cuFuncSetBlockShape, &STORE_SHAPE, decode_block_shape),
    API(cuFuncSetSharedSize, &STORE_SHAPE, decode_shared_size),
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
    API(cuMemcpy2D_v2, &SUBMIT_WORK, decode_2d_copy),
    API(cuMemcpy2DUnaligned_v2, &SUBMIT_WORK, decode_2d_copy),
    API(cuMemcpy3D_v2, &SUBMIT_WORK, decode_3d_copy),
    API(cuMemcpyDtoA_v2, &SUBMIT_WORK, decode_shaped_copy_on_device),
    API(cuMemcpyAtoD_v2, &SUBMIT_WORK, decode_shaped_copy_on_device),
    API(cuMemcpyAtoA_v2, &SUBMIT_WORK, decode_shaped_copy_on_device),
    API(cuMemcpyPeer, &SUBMIT_WORK, decode_peer_copy),
    API(cuMemcpy3DPeer, &SUBMIT_WORK, decode_shaped_copy_on_device),
    ON_STREAM(cuMemcpyAsync, &SUBMIT_WORK, decode_copy),
    ON_STREAM(cuMemcpyHtoDAsync_v2, &SUBMIT_WORK, decode_copy_to_device),
    ON_STREAM(cuMemcpyDtoHAsync_v2, &SUBMIT_WORK, decode_copy_to_host),
    ON_STREAM(cuMemcpyDtoDAsync_v2, &SUBMIT_WORK, decode_copy_on_device),
    ON_STREAM(cuMemcpyHtoAAsync_v2, &SUBMIT_WORK, decode_shaped_copy),
    ON_STREAM(cuMemcpyAtoHAsync_v2, &SUBMIT_WORK, decode_shaped_copy),
    ON_STREAM(cuMemcpy2DAsync_v2, &SUBMIT_WORK, decode_2d_copy),
    ON_STREAM(cuMemcpy3DAsync_v2, &SUBMIT_WORK, decode_3d_copy),
    ON_STREAM(cuMemcpyPeerAsync, &SUBMIT_WORK, decode_peer_copy),
    ON_STREAM(cuMemcpy3DPeerAsync, &SUBMIT_WORK, decode_shaped_copy),
    STREAM_IS_WORD(8, cuMemcpyBatchAsync, &SUBMIT_WORK, decode_shaped_copy),
    STREAM_IS_WORD(7, cuMemcpyBatchAsync_v2, &SUBMIT_WORK, decode_shaped_copy),
    STREAM_IS_WORD(4, cuMemcpy3DBatchAsync, &SUBMIT_WORK, decode_shaped_copy),
    STREAM_IS_WORD(3, cuMemcpy3DBatchAsync_v2, &SUBMIT_WORK, decode_shaped_copy),
    STREAM_IS_WORD(4, cuMemcpyWithAttributesAsync, &SUBMIT_WORK, decode_copy),
    STREAM_IS_WORD(2, cuMemcpy3DWithAttributesAsync, &SUBMIT_WORK, decode_shaped_copy),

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

    OPERATION(0, cuStreamWriteValue32),
    OPERATION(0, cuStreamWriteValue32_v2),
    OPERATION(0, cuStreamWriteValue64),
    OPERATION(0, cuStreamWriteValue64_v2),
    OPERATION(0, cuStreamWaitValue32),
    OPERATION(0, cuStreamWaitValue32_v2),
    OPERATION(0, cuStreamWaitValue64),
    OPERATION(0, cuStreamWaitValue64_v2),
    OPERATION(0, cuStreamBatchMemOp),
    OPERATION(0, cuStreamBatchMemOp_v2),
    ON_STREAM(cuStreamAttachMemAsync, &ATTACH_MEMORY, decode_operation),
    OPERATION(3, cuMemPrefetchAsync),
    OPERATION(4, cuMemPrefetchAsync_v2),
    OPERATION(7, cuMemPrefetchBatchAsync),
    OPERATION(4, cuMemDiscardBatchAsync),
    OPERATION(7, cuMemDiscardAndPrefetchBatchAsync),
    OPERATION(4, cuMemBatchDecompressAsync),
    OPERATION(2, cuMemMapArrayAsync),
    OPERATION(1, cuGraphUpload),
    OPERATION(3, cuSignalExternalSemaphoresAsync),
    STREAM_IS_WORD(3, cuWaitExternalSemaphoresAsync, &SUBMIT_WORK, decode_outside_wait),
    STREAM_IS_WORD(2, cuGraphicsMapResources, &SUBMIT_WORK, decode_outside_wait),
    OPERATION(2, cuGraphicsUnmapResources),
    ON_STREAM(cuLaunchHostFunc, &SUBMIT_WORK, decode_host_function),
    STREAM_IS_WORD(0, cuLaunchHostFunc_v2, &SUBMIT_WORK, decode_host_function),
    ON_STREAM(cuStreamAddCallback, &SUBMIT_WORK, decode_host_function),

    API(cuCtxSynchronize, &SYNC_CONTEXT, NULL),
    API(cuCtxSynchronize_v2, &SYNC_CONTEXT, decode_first_handle),
    ON_STREAM(cuStreamSynchronize, &SYNC_STREAM, NULL),
    ON_STREAM(cuStreamQuery, &QUERY_STREAM, NULL),
    API(cuEventSynchronize, &SYNC_EVENT, decode_first_handle),
    API(cuEventQuery, &QUERY_EVENT, decode_first_handle),
    ON_STREAM(cuEventRecord, &RECORD_EVENT, decode_first_handle),
    ON_STREAM(cuEventRecordWithFlags, &RECORD_EVENT, decode_first_handle),
    ON_STREAM(cuStreamWaitEvent, &WAIT_FOR_EVENT, decode_second_handle),
    API(cuCtxRecordEvent, &RECORD_CONTEXT, decode_context_and_event),
    API(cuGreenCtxRecordEvent, &RECORD_CONTEXT, decode_green_and_event),
    API(cuCtxWaitEvent, &CONTEXT_WAITS_FOR_EVENT, decode_context_and_event),
    API(cuGreenCtxWaitEvent, &CONTEXT_WAITS_FOR_EVENT, decode_green_and_event),
    API(cuIpcGetEventHandle, &SHARE_EVENT, decode_second_handle),
    API(cuIpcOpenEventHandle, &SHARE_EVENT, decode_first_result),
    API(cuEventCreateFromEGLSync, &SHARE_EVENT, decode_first_result),
    API(cuEventDestroy, &DESTROY_EVENT, decode_first_handle),
    API(cuEventDestroy_v2, &DESTROY_EVENT, decode_first_handle),

    API(cuStreamCreate, &CREATE_STREAM, decode_new_stream),
    API(cuStreamCreateWithPriority, &CREATE_STREAM, decode_new_stream),
    API(cuGreenCtxStreamCreate, &CREATE_STREAM, decode_new_green_stream),
    STREAM_IS_WORD(0, cuStreamDestroy, &DESTROY_STREAM, NULL),
    ON_STREAM(cuStreamDestroy_v2, &DESTROY_STREAM, NULL),
    API(cuDevicePrimaryCtxRetain, &RETAIN_PRIMARY, decode_retained_context),
    API(cuDevicePrimaryCtxRelease, &RELEASE_PRIMARY, decode_device),
    API(cuDevicePrimaryCtxRelease_v2, &RELEASE_PRIMARY, decode_device),
    API(cuDevicePrimaryCtxReset, &RESET_PRIMARY, decode_device),
    API(cuDevicePrimaryCtxReset_v2, &RESET_PRIMARY, decode_device),
    API(cuCtxDestroy_v2, &DESTROY_CONTEXT, decode_first_handle),
    API(cuCtxDestroy, &DESTROY_CONTEXT, decode_first_handle),
    API(cuCtxDetach, &DESTROY_CONTEXT, decode_first_handle),
    API(cuGreenCtxCreate, &CREATE_GREEN, decode_new_green),
    API(cuGreenCtxDestroy, &DESTROY_GREEN, decode_first_handle),
    API(cuCtxEnablePeerAccess, &ENABLE_PEER_ACCESS, decode_first_handle),
    /* The tracer makes this call to see whether callbacks still come. */
    API(cuDeviceGetCount, NULL, NULL),
    API(cuCtxSetLimit, &SET_LIMIT, decode_limit),

    API(cuMemAlloc_v2, &ALLOCATE, decode_device_allocation),
    API(cuMemAllocPitch_v2, &ALLOCATE, decode_pitched_allocation),
    ON_STREAM(cuMemAllocAsync, &ALLOCATE, decode_pool_allocation),
    ON_STREAM(cuMemAllocFromPoolAsync, &ALLOCATE, decode_named_pool_allocation),
    API(cuMemAllocManaged, &ALLOCATE, decode_managed_allocation),
    API(cuMemAllocHost_v2, &ALLOCATE, decode_pinned_allocation),
    API(cuMemHostAlloc, &ALLOCATE, decode_pinned_allocation_with_flags),
    API(cuMemHostRegister_v2, &ALLOCATE, decode_registration),
    API(cuMemMap, &ALLOCATE, decode_mapping),
    API(cuMemFree_v2, &FREE, decode_free),
    API(cuMemFreeHost, &FREE, decode_free),
    API(cuMemHostUnregister, &FREE, decode_free),
    API(cuMemUnmap, &FREE, decode_unmapping),
    ON_STREAM(cuMemFreeAsync, &FREE, decode_async_free),
    API(cuMemGetAddressRange_v2, &ASK_FOR_RANGE, decode_third_pointer),
    API(cuIpcGetMemHandle, &SHARE_MEMORY, decode_second_pointer),
    API(cuMemPoolExportPointer, &SHARE_MEMORY, decode_second_pointer),
    API(cuMemGetHandleForAddressRange, &USE_AS_ALLOCATED, decode_second_pointer),
    API(cuPointerSetAttribute, &USE_AS_ALLOCATED, decode_third_pointer),
    API(cuTexObjectCreate, &CREATE_TEXTURE, decode_texture),
    API(cuMemPoolSetAccess, &OPEN_POOL, NULL),
    API(cuMemGetInfo_v2, &WANT_FREE_MEMORY, NULL),
    API(cuMemCreate, &WANT_FREE_MEMORY, NULL),
    API(cuArrayCreate_v2, &WANT_FREE_MEMORY, NULL),
    API(cuArray3DCreate_v2, &WANT_FREE_MEMORY, NULL),
    API(cuMipmappedArrayCreate, &WANT_FREE_MEMORY, NULL),

    API(cuLibraryGetKernel, &LOOK_UP_KERNEL, decode_look_up),
    API(cuModuleGetFunction, &LOOK_UP_KERNEL, decode_look_up),
    API(cuModuleLoad, &LOAD_CODE, decode_first_result),
    API(cuModuleLoadData, &LOAD_CODE, decode_first_result),
    API(cuModuleLoadDataEx, &LOAD_CODE, decode_first_result),
    API(cuModuleLoadFatBinary, &LOAD_CODE, decode_first_result),
    API(cuLibraryUnload, &UNLOAD_CODE, NULL),
    API(cuModuleUnload, &UNLOAD_CODE, NULL),
    API(cuFuncSetAttribute, NULL, decode_function_attribute),
    API(cuKernelSetAttribute, NULL, decode_kernel_attribute),

    ON_STREAM(cuStreamBeginCapture, &BEGIN_CAPTURE, NULL),
    ON_STREAM(cuStreamBeginCapture_v2, &BEGIN_CAPTURE, NULL),
    ON_STREAM(cuStreamBeginCaptureToGraph, &BEGIN_CAPTURE, NULL),
    STREAM_IS_WORD(0, cuStreamBeginRecaptureToGraph, &BEGIN_CAPTURE, NULL),
    ON_STREAM(cuStreamEndCapture, &END_CAPTURE, NULL),
    STREAM_IS_WORD(0, cuStreamBeginCaptureToCig, &BEGIN_FOREIGN_CAPTURE, NULL),
    STREAM_IS_WORD(0, cuStreamEndCaptureToCig, &END_FOREIGN_CAPTURE, NULL),
    API(cuGraphInstantiate, &INSTANTIATE_GRAPH, decode_instantiation),
    API(cuGraphInstantiate_v2, &INSTANTIATE_GRAPH, decode_instantiation),
    API(cuGraphInstantiateWithFlags, &INSTANTIATE_GRAPH, decode_instantiation_with_flags),
    API(cuGraphInstantiateWithParams, &INSTANTIATE_GRAPH, decode_instantiation_with_parameters),
    API(cuGraphExecUpdate, &UPDATE_GRAPH, decode_first_graph_update),
    API(cuGraphExecUpdate_v2, &UPDATE_GRAPH, decode_graph_update),
    NODE(4, cuGraphAddKernelNode, NULL, decode_first_kernel_parameters),
    NODE(4, cuGraphAddKernelNode_v2, NULL, decode_kernel_parameters),
    NODE(4, cuGraphAddNode, &ADD_GRAPH_NODE, decode_added_node),
    NODE(5, cuGraphAddNode_v2, &ADD_GRAPH_NODE, decode_added_node),
    NODE(5, cuGraphAddNode_v3, &ADD_GRAPH_NODE, decode_added_node),
    NODE(1, cuGraphKernelNodeSetParams, NULL, decode_first_kernel_parameters),
    NODE(1, cuGraphKernelNodeSetParams_v2, NULL, decode_kernel_parameters),
    NODE(1, cuGraphNodeSetParams, NULL, decode_node_parameters),
    NODE(1, cuGraphNodeSetParams_v2, NULL, decode_node_parameters),
    NODE(2, cuGraphExecKernelNodeSetParams, &UPDATE_GRAPH_NODE, decode_first_kernel_parameters),
    NODE(2, cuGraphExecKernelNodeSetParams_v2, &UPDATE_GRAPH_NODE, decode_kernel_parameters),
    NODE(2, cuGraphExecNodeSetParams, &UPDATE_GRAPH_NODE, decode_node_parameters),
    NODE(2, cuGraphExecChildGraphNodeSetParams, &UPDATE_GRAPH_NODE, decode_child_graph),
    NODE(2, cuGraphExecEventRecordNodeSetEvent, &UPDATE_GRAPH_NODE, decode_recorded_event),
    API(cuGraphNodeSetEnabled, &SWITCH_GRAPH_NODE, decode_node_switch),
    API(cuGraphExecDestroy, &DESTROY_GRAPH, decode_first_handle),
};

enum api_trait {
    /* A harmless call is followed only to see its result, since any can be the first to meet a fault. These are
     * not: frameworks or the tracer make them constantly, or they return something else than an error. */
    UNFOLLOWED = 1,
    READS_ERROR = 2,
    /* Forked workers routinely ask about the GPU, and destroy the objects that they inherited. */
    USES_GPU = 4,
};

/* A call has the traits of all the rows that match it, and the first family. With one, its failure is a finding. */
static const struct {
    const char *glob;
    unsigned traits;
    enum api_family family;
} FACTS[] = {
    {"cudaMemcpy*", USES_GPU, API_COPY}, {"cuMemcpy*", USES_GPU, API_COPY},
    {"cudaMemset*", USES_GPU, API_MEMSET}, {"cuMemset*", USES_GPU, API_MEMSET},
    {"cudaFree*", 0, API_FREE}, {"cuMemFree*", 0, API_FREE},
    {"cu*FuncSetAttribute", 0, API_ATTRIBUTE}, {"cuKernelSetAttribute", 0, API_ATTRIBUTE},
    {"cu*SetLimit", 0, API_LIMIT},
    {"cu*Synchronize", USES_GPU, API_ORDERING}, {"cu*StreamWaitEvent", 0, API_ORDERING},
    {"cudaEventRecord*", 0, API_ORDERING}, {"cuEventRecord*", 0, API_ORDERING},
    {"cu*GraphLaunch", USES_GPU, API_GRAPH},
    {"cu*GraphAdd*Node*", 0, API_NODE}, {"cu*Graph*NodeSet*", 0, API_NODE},

    {"*Launch*", USES_GPU}, {"*[Aa]lloc*", USES_GPU}, {"*Memcpy*", USES_GPU}, {"*Memset*", USES_GPU},
    {"*CtxCreate*", USES_GPU}, {"*StreamCreate*", USES_GPU},

    {"cudaGetLastError", READS_ERROR}, {"cudaPeekAtLastError", READS_ERROR},

    {"cudaGetDevice", UNFOLLOWED}, {"cudaGetDeviceCount", UNFOLLOWED}, {"cuDevice*Get*", UNFOLLOWED},
    {"cuCtxGet*", UNFOLLOWED}, {"*Current", UNFOLLOWED}, {"*GetAttribute", UNFOLLOWED},
    {"cuKernelGet*", UNFOLLOWED}, {"cuOccupancy*", UNFOLLOWED}, {"cuStreamIsCapturing", UNFOLLOWED},
    {"*ExchangeStreamCaptureMode", UNFOLLOWED}, {"*GetProcAddress", UNFOLLOWED}, {"*EntryPoint*", UNFOLLOWED},
    {"*ExportTable", UNFOLLOWED}, {"*Version", UNFOLLOWED}, {"*GetError*", UNFOLLOWED},
    {"cudaCreateChannelDesc", UNFOLLOWED}, {"__*", UNFOLLOWED},
};
/* clang-format on */

static void cut_at(char *name, const char *suffix)
{
    char *found = strstr(name, suffix);
    if (found)
        *found = '\0';
}

/* Start-up tries every glob on every name, and this rules most out far sooner than fnmatch. */
static bool has_letters_of(const char *glob, const bool is_in_name[UCHAR_MAX + 1])
{
    while (*glob == '*' || is_in_name[(unsigned char)*glob])
        glob++;
    return !*glob || *glob == '[' || *glob == '?';
}

static void add_facts(struct traced_api *api, enum api_sort sort)
{
    bool is_in_name[UCHAR_MAX + 1] = {0};
    for (const char *letter = api->name; *letter; letter++)
        is_in_name[(unsigned char)*letter] = true;
    unsigned traits = 0;
    api->family = API_OTHER;
    for (size_t i = COUNT_OF(FACTS); i-- > 0;) {
        if (has_letters_of(FACTS[i].glob, is_in_name) &&
            fnmatch(FACTS[i].glob, api->name, 0) == 0) {
            traits |= FACTS[i].traits;
            api->family = FACTS[i].family ? FACTS[i].family : api->family;
        }
    }
    api->reads_error = traits & READS_ERROR;
    api->uses_gpu = traits & USES_GPU;
    api->is_followed = sort != SORT_HARMLESS || !(traits & UNFOLLOWED);
}

static const struct row *row_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(ROWS); i++)
        if (strcmp(ROWS[i].name, name) == 0)
            return &ROWS[i];
    return NULL;
}

enum api_sort api_describe(const char *cupti_name, bool is_runtime, struct traced_api *api)
{
    static const struct row OPAQUE = API(opaque, &SUBMIT_WORK, decode_unknown),
                            HARMLESS = API(harmless, NULL, NULL);
    char *name = alloc_string(cupti_name);
    bool per_thread = strstr(name, "_pt");
    cut_at(name, "_pt");
    if (is_runtime)
        cut_at(name, "_v");
    enum api_sort sort = api_name_is_harmless(name, is_runtime) ? SORT_HARMLESS
                         : api_name_is_opaque(name, is_runtime) ? SORT_OPAQUE
                                                                : SORT_UNKNOWN;
    const struct row *row = sort == SORT_UNKNOWN ? row_named(name) : NULL;
    sort = row ? SORT_FOLLOWED : sort;
    cut_at(name, "_v");
    /* A runtime call is judged by the driver calls beneath it. */
    row = row ? row : sort == SORT_HARMLESS || is_runtime ? &HARMLESS : &OPAQUE;
    *api = (struct traced_api){.name = name,
                               .handlers = row->handlers,
                               .decode = row->decode,
                               .stream_offset = row->stream_offset,
                               .last_parameter = row->last_parameter,
                               .is_runtime = is_runtime,
                               .per_thread = per_thread,
                               .is_new = sort == SORT_UNKNOWN,
                               .is_opaque = sort == SORT_OPAQUE || sort == SORT_UNKNOWN};
    add_facts(api, sort);
    return sort;
}
