/* libcuda.so.1. Work runs as it is submitted, unless a spinner holds up its stream. */
#include "internal.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    STREAMS = 1 << 14,
    RECORD = 256,
    COUNTER_MAPPING = 2 << 20,
    MOST_KERNELS = 64
};

#define DRIVER(name, symbol, work, ...)                                                            \
    TRACED(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, symbol,                     \
           (&(name##_params){__VA_ARGS__}), is_forked() ? CUDA_ERROR_NOT_INITIALIZED : (work))

struct stream {
    uint32_t *held_slot, held_value;
    unsigned spin_ms; /* left to run */
};

void (*_Atomic standin_hook)(CUpti_CallbackDomain, CUpti_CallbackId, const void *);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct stream streams[STREAMS];
static _Atomic int spinning, fault, noticed_fault;
static _Atomic bool forked, has_launched;
static size_t printf_capacity = 512 << 10;
static uint64_t *counters, written, printed;
static char context;

bool standin_has(const char *word)
{
    const char *words = getenv("STANDIN");
    return words && strstr(words, word);
}

CUcontext standin_context(void)
{
    return (CUcontext)&context;
}

static bool is_forked(void)
{
    return forked;
}

int standin_notify(CUpti_CallbackDomain domain, CUpti_CallbackId id, CUpti_ApiCallbackSite site,
                   const void *parameters, const char *symbol, int result)
{
    __typeof__(*standin_hook) *hook = standin_hook;
    if (hook)
        hook(domain, id,
             &(CUpti_CallbackData){site, "", parameters, &result, symbol, standin_context()});
    return result;
}

static void notify_resource(CUpti_CallbackId id)
{
    if (standin_hook)
        standin_hook(CUPTI_CB_DOMAIN_RESOURCE, id,
                     &(CUpti_ResourceData){.context = standin_context()});
}

static void in_child(void)
{
    forked = true;
}

CUresult cuInit(unsigned flags)
{
    (void)flags;
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *tool = path ? dlopen(path, RTLD_NOW) : NULL;
    if (tool)
        ((int (*)(void))dlsym(tool, "InitializeInjection"))();
    if (standin_has("no-device"))
        return CUDA_ERROR_NO_DEVICE;
    pthread_atfork(NULL, NULL, in_child);
    notify_resource(CUPTI_CBID_RESOURCE_CU_INIT_FINISHED);
    return CUDA_SUCCESS;
}

CUfunction standin_kernel(const char *name)
{
    static char *kernels[MOST_KERNELS];
    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (i < MOST_KERNELS - 1 && kernels[i] && strcmp(kernels[i], name) != 0)
        i++;
    if (!kernels[i])
        kernels[i] = strdup(name);
    pthread_mutex_unlock(&lock);
    return (CUfunction)kernels[i];
}

static struct stream *stream_of(CUstream handle)
{
    return &streams[handle ? (uintptr_t)handle % STREAMS : (uintptr_t)CU_STREAM_LEGACY];
}

static void *spin(void *data)
{
    struct stream *stream = data;
    pthread_mutex_lock(&lock);
    for (; stream->spin_ms; stream->spin_ms--) {
        pthread_mutex_unlock(&lock);
        usleep(1000);
        pthread_mutex_lock(&lock);
    }
    if (stream->held_slot && !fault)
        __atomic_store_n(stream->held_slot, stream->held_value, __ATOMIC_RELEASE);
    spinning--;
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void print_records(uint64_t count)
{
    if (!counters && !standin_has("no-counters"))
        counters =
            mmap(NULL, COUNTER_MAPPING, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    written += count * RECORD;
    if (counters)
        counters[0] = counters[1] = printf_capacity + written;
}

static CUresult run(const char *kernel, unsigned grid, unsigned block, struct stream *stream)
{
    if (noticed_fault || !grid)
        return noticed_fault ? (CUresult)noticed_fault : CUDA_ERROR_INVALID_VALUE;
    pthread_t thread;
    has_launched = true;
    pthread_mutex_lock(&lock);
    if (strstr(kernel, "faulty"))
        fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    if (strstr(kernel, "printer") && !fault)
        print_records((uint64_t)grid * block);
    if (strstr(kernel, "spinner")) {
        if (!stream->spin_ms && pthread_create(&thread, NULL, spin, stream) == 0) {
            pthread_detach(thread);
            spinning++;
        }
        stream->spin_ms += grid;
    }
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    const char *name = (const char *)f;
    /* Users report symbol names that point nowhere. */
    const char *symbol = strstr(name, "nameless") ? (const char *)8 : name;
    DRIVER(cuLaunchKernel, symbol, run(name, gridDimX, blockDimX, stream_of(hStream)), f, gridDimX,
           gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes, hStream,
           kernelParams, extra);
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned flags)
{
    (void)flags;
    struct stream *own = stream_of(stream);
    pthread_mutex_lock(&lock);
    own->held_slot = (uint32_t *)addr;
    own->held_value = value;
    if (!own->spin_ms && !fault)
        __atomic_store_n(own->held_slot, value, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
    return (CUresult)noticed_fault;
}

__attribute__((format(printf, 1, 2))) static void print(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stdout, format, arguments);
    va_end(arguments);
}

static CUresult drain(void)
{
    pthread_mutex_lock(&lock);
    uint64_t pending = written - printed;
    printed = written;
    pthread_mutex_unlock(&lock);
    for (uint64_t i = 0; i < pending / RECORD && i < printf_capacity / RECORD; i++) {
        print("line %d", (int)i);
        print("%s", "\n");
    }
    if (pending)
        fflush(stdout);
    int error = fault;
    noticed_fault = error;
    return (CUresult)error;
}

static CUresult wait_for_all(void)
{
    while (spinning && !fault)
        usleep(200);
    return drain();
}

CUresult cuCtxSynchronize(void)
{
    TRACED(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, NULL, NULL,
           wait_for_all());
}

static CUresult destroy_context(void)
{
    wait_for_all();
    notify_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
    return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext ctx)
{
    DRIVER(cuCtxDestroy_v2, NULL, destroy_context(), ctx);
}

static CUresult take_memory(CUdeviceptr *address, size_t bytes)
{
    static _Atomic CUdeviceptr next = 0x500000000000;
    if (bytes >> 40)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = atomic_fetch_add(&next, (bytes + 511) / 512 * 512);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    DRIVER(cuMemAlloc_v2, NULL, take_memory(dptr, bytesize), dptr, bytesize);
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    static _Atomic CUdeviceptr last_freed;
    DRIVER(cuMemFree_v2, NULL,
           atomic_exchange(&last_freed, dptr) == dptr ? CUDA_ERROR_INVALID_VALUE : 0, dptr);
}

/* ---- Only the tracer calls the rest ---- */

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

#define ANSWER(place, value) return *(place) = (value), CUDA_SUCCESS

CUresult cuDriverGetVersion(int *driverVersion)
{
    ANSWER(driverVersion, standin_has("old-driver") ? 12040 : 13000);
}

CUresult cuDeviceGetCount(int *count)
{
    ANSWER(count, 1);
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    ANSWER(pi, attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9
               : attrib == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK  ? 1024
                                                                      : 0);
}

CUresult cuCtxGetLimit(size_t *pvalue, CUlimit limit)
{
    ANSWER(pvalue, limit == CU_LIMIT_PRINTF_FIFO_SIZE ? printf_capacity : 1024);
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value)
{
    ANSWER(&printf_capacity, value);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned Flags)
{
    ANSWER(pdptr, (CUdeviceptr)p);
}

CUresult cuFuncGetName(const char **name, CUfunction hfunc)
{
    ANSWER(name, (const char *)hfunc);
}

/* Every kernel takes a pointer and an int. */
CUresult cuFuncGetParamInfo(CUfunction func, size_t paramIndex, size_t *paramOffset,
                            size_t *paramSize)
{
    *paramOffset = paramIndex * sizeof(void *);
    *paramSize = paramIndex ? sizeof(int) : sizeof(void *);
    return paramIndex < 2 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags)
{
    while (standin_has("stuck-registration") && !has_launched)
        usleep(1000);
    return standin_has("no-markers") ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    ANSWER(phEvent, (CUevent)&context);
}

CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent)
{
    return standin_has("no-context-events") ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent)
{
    return fault ? (CUresult)fault : spinning ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    return wait_for_all();
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    return wait_for_all();
}

// NOLINTEND(misc-unused-parameters)
