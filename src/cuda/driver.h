/* Every driver function that the tracer calls. CUPTI does not promise that calls work inside a
 * callback, so the list stays short, and each is covered by a test on a GPU.
 *
 * Beware that even a query can invalidate a graph capture: cuStreamGetFlags does. */
#pragma once

#include <cuda.h>
#include <stdbool.h>

/* clang-format off */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuDriverGetVersion, "", (int *))                                                             \
    X(cuDeviceGetCount, "", (int *))                                                               \
    X(cuDeviceGetAttribute, "", (int *, CUdevice_attribute, CUdevice))                             \
    X(cuDeviceGetName, "", (char *, int, CUdevice))                                                \
    X(cuDevicePrimaryCtxRetain, "", (CUcontext *, CUdevice))                                       \
    X(cuDevicePrimaryCtxRelease, "_v2", (CUdevice))                                                \
    X(cuCtxFromGreenCtx, "", (CUcontext *, CUgreenCtx))                                            \
    X(cuCtxGetCurrent, "", (CUcontext *))                                                          \
    X(cuCtxGetDevice, "", (CUdevice *))                                                            \
    X(cuCtxGetLimit, "", (size_t *, CUlimit))                                                      \
    X(cuCtxSetLimit, "", (CUlimit, size_t))                                                        \
    X(cuCtxPushCurrent, "_v2", (CUcontext))                                                        \
    X(cuCtxPopCurrent, "_v2", (CUcontext *))                                                       \
    X(cuCtxSynchronize, "", (void))                                                                \
    X(cuCtxRecordEvent, "", (CUcontext, CUevent))                                                  \
    X(cuEventCreate, "", (CUevent *, unsigned))                                                    \
    X(cuEventRecord, "", (CUevent, CUstream))                                                      \
    X(cuEventQuery, "", (CUevent))                                                                 \
    X(cuEventSynchronize, "", (CUevent))                                                           \
    X(cuEventDestroy, "_v2", (CUevent))                                                            \
    X(cuMemHostRegister, "_v2", (void *, size_t, unsigned))                                        \
    X(cuMemHostGetDevicePointer, "_v2", (CUdeviceptr *, void *, unsigned))                         \
    X(cuStreamWriteValue32, "_v2", (CUstream, CUdeviceptr, cuuint32_t, unsigned))                  \
    X(cuStreamIsCapturing, "", (CUstream, CUstreamCaptureStatus *))                                \
    X(cuStreamGetCtx, "", (CUstream, CUcontext *))                                                 \
    X(cuStreamQuery, "", (CUstream))                                                               \
    X(cuStreamSynchronize, "", (CUstream))                                                         \
    X(cuThreadExchangeStreamCaptureMode, "", (CUstreamCaptureMode *))                              \
    X(cuPointerGetAttributes, "", (unsigned, CUpointer_attribute *, void **, CUdeviceptr))         \
    X(cuStreamCreateWithPriority, "", (CUstream *, unsigned, int))                                 \
    X(cuMemGetInfo, "_v2", (size_t *, size_t *))                                                   \
    X(cuMemAlloc, "_v2", (CUdeviceptr *, size_t))                                                  \
    X(cuMemAllocManaged, "", (CUdeviceptr *, size_t, unsigned))                                    \
    X(cuMemAllocAsync, "", (CUdeviceptr *, size_t, CUstream))                                      \
    X(cuMemAllocFromPoolAsync, "", (CUdeviceptr *, size_t, CUmemoryPool, CUstream))                \
    X(cuMemHostAlloc, "", (void **, size_t, unsigned))                                             \
    X(cuMemFree, "_v2", (CUdeviceptr))                                                             \
    X(cuMemFreeAsync, "", (CUdeviceptr, CUstream))                                                 \
    X(cuMemFreeHost, "", (void *))                                                                 \
    X(cuMemAddressReserve, "", (CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long))   \
    X(cuMemAddressFree, "", (CUdeviceptr, size_t))                                                 \
    X(cuMemCreate, "", (CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *,       \
                        unsigned long long))                                                       \
    X(cuMemRelease, "", (CUmemGenericAllocationHandle))                                            \
    X(cuMemMap, "", (CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle,                    \
                     unsigned long long))                                                          \
    X(cuMemUnmap, "", (CUdeviceptr, size_t))                                                       \
    X(cuMemSetAccess, "", (CUdeviceptr, size_t, const CUmemAccessDesc *, size_t))                  \
    X(cuMemsetD8Async, "", (CUdeviceptr, unsigned char, size_t, CUstream))                         \
    X(cuMemsetD16Async, "", (CUdeviceptr, unsigned short, size_t, CUstream))                       \
    X(cuMemcpyAsync, "", (CUdeviceptr, CUdeviceptr, size_t, CUstream))                             \
    X(cuModuleLoadData, "", (CUmodule *, const void *))                                            \
    X(cuModuleGetFunction, "", (CUfunction *, CUmodule, const char *))                             \
    X(cuFuncGetAttribute, "", (int *, CUfunction_attribute, CUfunction))                           \
    X(cuFuncGetModule, "", (CUmodule *, CUfunction))                                               \
    X(cuFuncGetName, "", (const char **, CUfunction))                                              \
    X(cuFuncGetParamInfo, "", (CUfunction, size_t, size_t *, size_t *))                            \
    X(cuKernelGetAttribute, "", (int *, CUfunction_attribute, CUkernel, CUdevice))                 \
    X(cuKernelGetFunction, "", (CUfunction *, CUkernel))                                           \
    X(cuKernelGetName, "", (const char **, CUkernel))                                              \
    X(cuKernelGetParamInfo, "", (CUkernel, size_t, size_t *, size_t *))                            \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, "", (int *, CUfunction, int, size_t))           \
    X(cuGraphGetNodes, "", (CUgraph, CUgraphNode *, size_t *))                                     \
    X(cuGraphGetEdges, "", (CUgraph, CUgraphNode *, CUgraphNode *, size_t *))                      \
    X(cuGraphNodeGetType, "", (CUgraphNode, CUgraphNodeType *))                                    \
    X(cuGraphKernelNodeGetParams, "_v2", (CUgraphNode, CUDA_KERNEL_NODE_PARAMS *))                 \
    X(cuGraphChildGraphNodeGetGraph, "", (CUgraphNode, CUgraph *))                                 \
    X(cuGraphKernelNodeGetAttribute, "", (CUgraphNode, int, CUlaunchAttributeValue *))             \
    X(cuGraphEventRecordNodeGetEvent, "", (CUgraphNode, CUevent *))                                \
    X(cuGraphAddKernelNode, "_v2", (CUgraphNode *, CUgraph, const CUgraphNode *, size_t,           \
                                    const CUDA_KERNEL_NODE_PARAMS *))                              \
    X(cuGraphAddDependencies, "", (CUgraph, const CUgraphNode *, const CUgraphNode *, size_t))     \
    X(cuGraphDestroyNode, "", (CUgraphNode))                                                       \
    X(cuLogsRegisterCallback, "", (void (*)(void *, int, char *, size_t), void *, void **))
/* clang-format on */

/* A function that this driver lacks returns CUDA_ERROR_NOT_SUPPORTED. */
extern struct driver {
#define DECLARE(name, suffix, parameters) CUresult(*name) parameters; // NOLINT(*-macro-parentheses)
    DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
} driver;

enum driver_loading {
    DRIVER_IF_LOADED,
    DRIVER_LOAD
};

/* Fills in `driver`, and returns its library's handle, or null if there is none. */
void *driver_bind(enum driver_loading loading);

/* 0 if unknown. */
unsigned driver_version(void);
