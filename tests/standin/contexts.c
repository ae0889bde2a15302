/* libcuda.so.1: starting up, callbacks, devices and contexts. */
#include "gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    DEVICES = 2,
    DEEPEST_STACK = 16,
    LONGEST_JITTER_US = 300,
    SLOW_RETURN_US = 100000
};

void (*_Atomic standin_hook)(CUpti_CallbackDomain, CUpti_CallbackId, const void *);
void *_Atomic standin_attached;

static struct CUctx_st primaries[DEVICES];
static _Atomic pid_t initialising_process;
static _Atomic bool has_forked, has_jitter;
static _Thread_local CUcontext stack[DEEPEST_STACK];
static _Thread_local int depth;

bool standin_has(const char *word)
{
    const char *words = getenv("STANDIN");
    return words && strstr(words, word);
}

static void before_fork(void)
{
    has_forked = true;
}

bool is_forked(void)
{
    return has_forked && getpid() != initialising_process;
}

CUcontext current_context(void)
{
    return stack[depth];
}

static CUcontext outer(CUcontext context)
{
    return context && context->parent ? context->parent : context;
}

/* As the real one does, it gives the primary context for a green one. */
int standin_notify(CUpti_CallbackDomain domain, CUpti_CallbackId id, CUpti_ApiCallbackSite site,
                   const void *parameters, const char *symbol, int result)
{
    static _Thread_local unsigned seed;
    __typeof__(*standin_hook) *hook = standin_hook;
    bool is_launch =
        domain == CUPTI_CB_DOMAIN_DRIVER_API && id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel;
    seed = seed ? seed : (unsigned)syscall(SYS_gettid);
    if (has_jitter && site == CUPTI_API_EXIT && rand_r(&seed) % 8 == 0)
        usleep((unsigned)rand_r(&seed) % LONGEST_JITTER_US);
    if (is_launch && site == CUPTI_API_EXIT && standin_has("slow-return") &&
        (strstr(symbol, "guilty") || strstr(symbol, "late_")))
        usleep(SLOW_RETURN_US);
    if (hook)
        hook(
            domain, id,
            &(CUpti_CallbackData){site, "", parameters, &result, symbol, outer(current_context())});
    if (has_jitter && site == CUPTI_API_ENTER && rand_r(&seed) % 8 == 0)
        usleep((unsigned)rand_r(&seed) % LONGEST_JITTER_US);
    return result;
}

void notify_resource(CUpti_CallbackId id, CUcontext context, void *details)
{
    __typeof__(*standin_hook) *hook = standin_hook;
    if (hook)
        hook(CUPTI_CB_DOMAIN_RESOURCE, id,
             &(CUpti_ResourceData){.context = context, .resourceDescriptor = details});
}

CUresult cuInit(unsigned Flags)
{
    if (initialising_process)
        return CUDA_SUCCESS;
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *tool = path ? dlopen(path, RTLD_NOW) : NULL;
    if (tool)
        ((int (*)(void))dlsym(tool, "InitializeInjection"))();
    if (standin_has("no-device"))
        return CUDA_ERROR_NO_DEVICE;
    event_memory_choose_layout();
    has_jitter = standin_has("jitter");
    initialising_process = getpid();
    pthread_atfork(before_fork, NULL, NULL);
    notify_resource(CUPTI_CBID_RESOURCE_CU_INIT_FINISHED, NULL, NULL);
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    return SET(driverVersion, standin_has("old-driver") ? 12040 : 13000);
}

CUresult cuDeviceGetCount(int *count)
{
    TRACED(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount, NULL, NULL,
           initialising_process ? SET(count, DEVICES) : CUDA_ERROR_NOT_INITIALIZED);
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    switch (attrib) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return SET(pi, standin_has("volta") ? 7 : 9);
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        return SET(pi, 1024);
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
        return SET(pi, 1);
    case CU_DEVICE_ATTRIBUTE_MPS_ENABLED:
        return SET(pi, standin_has("mps"));
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
        return SET(pi, standin_has("hmm"));
    default:
        return SET(pi, 0);
    }
}

static CUcontext bring_to_life(CUcontext context, CUdevice device)
{
    if (!context->is_alive) {
        context->device = device;
        context->is_alive = true;
        context->life++;
        notify_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, context, NULL);
    }
    return context;
}

static CUcontext retain(CUdevice device)
{
    primaries[device].references++;
    return bring_to_life(&primaries[device], device);
}

ticket all_work_of(CUcontext context)
{
    tickets all = {0};
    PUSH(all, context->barrier);
    EACH(stream, outer(context)->streams)
    if (!context->parent || (*stream)->context == context)
        PUSH(all, (*stream)->last);
    return gpu_queue(&(struct work){CU_GRAPH_NODE_TYPE_EMPTY}, all, NULL);
}

static CUresult destroy(CUcontext context)
{
    if (!context->parent)
        gpu_wait(all_work_of(context));
    end_captures_in(context);
    if (context->is_alive)
        notify_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, context, NULL);
    context->is_alive = false;
    return CUDA_SUCCESS;
}

static CUresult release(CUdevice device)
{
    return --primaries[device].references ? CUDA_SUCCESS : destroy(&primaries[device]);
}

void standin_use_primary_context(void)
{
    if (is_forked())
        return;
    gpu_lock();
    bool is_ready = primaries[0].is_alive;
    gpu_unlock(CUDA_SUCCESS);
    if (!is_ready)
        cuDevicePrimaryCtxRetain(&(CUcontext){NULL}, 0);
    if (!stack[depth])
        stack[depth] = primaries;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    DRIVER(cuDevicePrimaryCtxRetain, SET(pctx, retain(dev)), pctx, dev);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    DRIVER(cuDevicePrimaryCtxRelease_v2, release(dev), dev);
}

CUresult cuDevicePrimaryCtxReset(CUdevice dev)
{
    DRIVER(cuDevicePrimaryCtxReset_v2, destroy(&primaries[dev]), dev);
}

CUresult cuCtxCreate(CUcontext *pctx, CUctxCreateParams *ctxCreateParams, unsigned flags,
                     CUdevice dev)
{
    DRIVER(cuCtxCreate_v4,
           SET(pctx, stack[++depth] = bring_to_life(kept(sizeof(struct CUctx_st)), dev)), pctx);
}

CUresult cuCtxDestroy(CUcontext ctx)
{
    DRIVER(cuCtxDestroy_v2, destroy(ctx), ctx);
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    return SET(&stack[depth], ctx);
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    return SET(pctx, stack[depth]);
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    return SET(&stack[++depth], ctx);
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    return SET(pctx, stack[depth--]);
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    return current_context() ? SET(device, current_context()->device) : CUDA_ERROR_INVALID_CONTEXT;
}

static CUresult synchronise(CUcontext context)
{
    CUresult error = check_captures(context);
    return error ? error : gpu_wait(all_work_of(context));
}

CUresult cuCtxSynchronize(void)
{
    TRACED(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, NULL, NULL,
           LOCKED(synchronise(current_context())));
}

CUresult cuCtxSynchronize_v2(CUcontext ctx)
{
    DRIVER(cuCtxSynchronize_v2, synchronise(ctx ? ctx : current_context()), ctx);
}

CUresult cuCtxGetLimit(size_t *pvalue, CUlimit limit)
{
    return LOCKED(SET(pvalue, limit == CU_LIMIT_PRINTF_FIFO_SIZE ? printf_capacity : 1024));
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value)
{
    DRIVER(cuCtxSetLimit, SET(&printf_capacity, value), limit, value);
}

CUresult cuCtxEnablePeerAccess(CUcontext peerContext, unsigned Flags)
{
    DRIVER(cuCtxEnablePeerAccess, CUDA_SUCCESS, peerContext, Flags);
}

/* ---- Green contexts, whose resources mean nothing here ---- */

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource *resource, CUdevResourceType type)
{
    return CUDA_SUCCESS;
}

CUresult cuDevSmResourceSplitByCount(CUdevResource *result, unsigned *nbGroups,
                                     const CUdevResource *input, CUdevResource *remaining,
                                     unsigned useFlags, unsigned minCount)
{
    return CUDA_SUCCESS;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *phDesc, CUdevResource *resources,
                                   unsigned nbResources)
{
    return SET(phDesc, NULL);
}

static CUgreenCtx new_green(CUdevice device)
{
    CUcontext green = kept(sizeof *green);
    green->parent = retain(device);
    return (CUgreenCtx)bring_to_life(green, device);
}

CUresult cuGreenCtxCreate(CUgreenCtx *phCtx, CUdevResourceDesc desc, CUdevice dev, unsigned flags)
{
    DRIVER(cuGreenCtxCreate, SET(phCtx, new_green(dev)), phCtx, desc, dev, flags);
}

CUresult cuCtxFromGreenCtx(CUcontext *pContext, CUgreenCtx hCtx)
{
    return SET(pContext, (CUcontext)hCtx);
}

CUresult cuGreenCtxDestroy(CUgreenCtx hCtx)
{
    DRIVER(cuGreenCtxDestroy, (destroy((CUcontext)hCtx), release(((CUcontext)hCtx)->device)), hCtx);
}
