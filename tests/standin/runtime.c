/* libcudart-standin.so. Like the 12.4 runtime, it refuses a large block without asking the driver.
 */
#include "internal.h"
#include "standin.h"

#include <pthread.h>

#define RUNTIME(name, symbol, parameters, work)                                                    \
    if (start())                                                                                   \
        return start();                                                                            \
    TRACED(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name, symbol, parameters, work)

static _Thread_local int pending_error;
static int start_error;

static void initialise(void)
{
    start_error = standin_has("old-driver") ? cudaErrorInsufficientDriver : (int)cuInit(0);
}

static int start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialise);
    if (!start_error)
        standin_use_primary_context();
    return start_error;
}

static int keep(int error)
{
    pending_error = error ? error : pending_error;
    return error;
}

static int launch_kernel(const char *kernel, unsigned grid, unsigned block, unsigned number,
                         void **arguments)
{
    /* Handles 1 and 2 are the default streams. */
    CUstream stream = number ? (CUstream)(uintptr_t)(number + 2) : NULL;
    CUfunction function = standin_kernel(kernel);
    RUNTIME(cudaLaunchKernel_v7000, kernel,
            (&(cudaLaunchKernel_v7000_params){
                function, {grid, 1, 1}, {block, 1, 1}, arguments, 0, stream}),
            keep(block > 1024 ? cudaErrorInvalidConfiguration
                              : (int)cuLaunchKernel(function, grid, 1, 1, block, 1, 1, 0, stream,
                                                    arguments, NULL)));
}

int launch(const char *kernel, unsigned grid, unsigned block, unsigned stream)
{
    return launch_kernel(kernel, grid, block, stream, NULL);
}

int launch_with(const char *kernel, unsigned stream, void *pointer, int number)
{
    return launch_kernel(kernel, 1, 1, stream, (void *[]){(void *)&pointer, &number});
}

int launch_closure(const char *kernel, struct closure closure)
{
    return launch_kernel(kernel, 1, 1, 0, (void *[]){&closure, &(int){0}});
}

int load(const char *cubin)
{
    return start() ? start() : (int)cuModuleLoad(&(CUmodule){0}, cubin);
}

int synchronise(void)
{
    RUNTIME(cudaDeviceSynchronize_v3020, NULL, NULL, keep((int)cuCtxSynchronize()));
}

static int allocate_at(CUdeviceptr *address, uint64_t bytes)
{
    RUNTIME(cudaMalloc_v3020, NULL, NULL, keep((int)cuMemAlloc(address, bytes)));
}

void *allocate(uint64_t bytes)
{
    CUdeviceptr address = 0;
    allocate_at(&address, bytes);
    return (void *)address;
}

int release(void *pointer)
{
    RUNTIME(cudaFree_v3020, NULL, NULL, keep((int)cuMemFree((CUdeviceptr)pointer)));
}

int future_call(const char *kernel)
{
    if (start())
        return start();
    TRACED(CUPTI_CB_DOMAIN_RUNTIME_API, ID_FUTURE_CALL, NULL, NULL, standin_launch_unseen(kernel));
}

int last_error(void)
{
    int error = pending_error;
    pending_error = 0;
    RUNTIME(cudaGetLastError_v3020, NULL, NULL, error);
}

int reset(void)
{
    RUNTIME(cudaDeviceReset_v3020, NULL, NULL, cuDevicePrimaryCtxReset(0));
}
