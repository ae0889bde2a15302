/* libcuda.so.1: modules, kernels and launches. Any name is a kernel of any module. */
#include "gpu.h"
#include "standin.h"

#include <stdio.h>

#define CODE UINT64_C(0x520000000000)

enum {
    LARGEST_BLOCK = 1024,
    LARGEST_CUBIN = 4 << 20
};

struct CUmod_st {
    uint32_t id; /* 0 unless it came from a file */
};

static CUmodule latest_file;

/* The driver gives an unloaded kernel's handle to another, as it does here for "passing" ones. */
static bool has_handle_for(CUfunction function, const char *name)
{
    if (strstr(name, "passing") && strstr(function->name, "passing")) {
        free(function->name);
        function->name = strdup(name);
    }
    return strcmp(function->name, name) == 0;
}

static CUfunction function_in(CUmodule module, const char *name)
{
    static LIST(CUfunction) functions;
    EACH(function, functions)
    if ((*function)->module == module && has_handle_for(*function, name))
        return *function;
    CUfunction function = kept(sizeof *function);
    function->name = strdup(name);
    function->module = module;
    function->entry = CODE + functions.count * LARGEST_CUBIN;
    return PUSH(functions, function);
}

CUfunction standin_kernel(const char *name)
{
    if (is_forked())
        return NULL;
    gpu_lock();
    CUfunction function = function_in(latest_file, name);
    gpu_unlock(CUDA_SUCCESS);
    return function;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    DRIVER(cuModuleLoadData,
           standin_has("no-jit") && strstr(image, "launchtrace")
               ? CUDA_ERROR_JIT_COMPILER_NOT_FOUND
               : SET(module, kept(sizeof **module)),
           module, image);
}

static CUresult load_file(CUmodule *module, const char *path)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return CUDA_ERROR_FILE_NOT_FOUND;
    char *image = kept(LARGEST_CUBIN);
    size_t size = fread(image, 1, LARGEST_CUBIN, file);
    fclose(file);
    uint32_t id = latest_file ? latest_file->id + 1 : 1;
    *module = latest_file = kept(sizeof **module);
    latest_file->id = id;
    notify_resource(CUPTI_CBID_RESOURCE_MODULE_LOADED, current_context(),
                    &(CUpti_ModuleResourceData){id, size, image});
    return CUDA_SUCCESS;
}

static CUresult unload(CUmodule module)
{
    if (module->id)
        notify_resource(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, current_context(),
                        &(CUpti_ModuleResourceData){module->id});
    return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUmodule *module, const char *fname)
{
    DRIVER(cuModuleLoad, load_file(module, fname), module, fname);
}

CUresult cuModuleUnload(CUmodule hmod)
{
    DRIVER(cuModuleUnload, unload(hmod), hmod);
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    DRIVER(cuModuleGetFunction, SET(hfunc, function_in(hmod->id ? hmod : NULL, name)), hfunc, hmod,
           name);
}

CUresult cuFuncGetName(const char **name, CUfunction hfunc)
{
    return SET(name, hfunc->name);
}

CUresult cuFuncGetModule(CUmodule *hmod, CUfunction hfunc)
{
    return SET(hmod, hfunc->module);
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc)
{
    if (attrib == CU_FUNC_ATTRIBUTE_PTX_VERSION)
        return SET(pi, standin_has("old-ptx") ? 75 : 90);
    return attrib == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? SET(pi, 0) : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value)
{
    DRIVER(cuFuncSetAttribute, value >> 20 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS, hfunc, attrib,
           value);
}

CUresult cuFuncGetParamInfo(CUfunction func, size_t paramIndex, size_t *paramOffset,
                            size_t *paramSize)
{
    size_t first = strstr(func->name, "closure") ? sizeof(struct closure) : sizeof(void *);
    *paramOffset = paramIndex * first;
    *paramSize = paramIndex ? sizeof(int) : first;
    return paramIndex < 2 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult kernel_work(CUfunction function, unsigned grid, unsigned block, void **parameters,
                     struct work *work)
{
    *work = (struct work){CU_GRAPH_NODE_TYPE_KERNEL, function, grid, block};
    if (!function || !grid || block > LARGEST_BLOCK)
        return CUDA_ERROR_INVALID_VALUE;
    if (strstr(function->name, "imageless"))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    bool is_marker = strcmp(function->name, "launchtrace_marker") == 0;
    if (parameters) {
        memcpy(&work->target, parameters[0], sizeof work->target);
        memcpy(&work->count, parameters[1], sizeof work->count);
        work->value = is_marker && parameters[2] ? *(uint32_t *)parameters[2] : work->count;
    }
    if (parameters && strstr(function->name, "closure"))
        work->target = (CUdeviceptr)((const struct closure *)parameters[0])->cells;
    if (parameters && strstr(function->name, "indexed"))
        work->target += (CUdeviceptr)(int32_t)work->count * sizeof(float);
    return CUDA_SUCCESS;
}

static CUresult launch_overlapping(CUfunction function, unsigned grid, unsigned block,
                                   void **parameters, CUstream stream, bool overlaps)
{
    struct work work;
    CUresult error = gpu_noticed_fault ? (CUresult)gpu_noticed_fault
                                       : kernel_work(function, grid, block, parameters, &work);
    has_launched = true;
    work.overlaps = overlaps;
    return error ? error : submit(stream, work);
}

static CUresult launch_plainly(CUfunction function, unsigned grid, unsigned block,
                               void **parameters, CUstream stream)
{
    return launch_overlapping(function, grid, block, parameters, stream, false);
}

CUresult standin_launch_unseen(const char *kernel)
{
    return LOCKED(launch_plainly(function_in(NULL, kernel), 60000, 1, NULL, NULL));
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    /* Users report symbol names that point nowhere. */
    const char *symbol = !f || strstr(f->name, "nameless") ? (const char *)8 : f->name;
    TRACED(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, symbol,
           (&(cuLaunchKernel_params){f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY,
                                     blockDimZ, sharedMemBytes, hStream, kernelParams, extra}),
           LOCKED(launch_plainly(f, gridDimX, blockDimX, kernelParams, hStream)));
}

CUresult cuLaunchCooperativeKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY,
                                   unsigned gridDimZ, unsigned blockDimX, unsigned blockDimY,
                                   unsigned blockDimZ, unsigned sharedMemBytes, CUstream hStream,
                                   void **kernelParams)
{
    DRIVER(cuLaunchCooperativeKernel, launch_plainly(f, gridDimX, blockDimX, kernelParams, hStream),
           f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes,
           hStream, kernelParams);
}

static CUresult launch_as_configured(const CUlaunchConfig *config, CUfunction function,
                                     void **parameters)
{
    ticket before = stream_of(config->hStream)->last;
    bool overlaps = false;
    for (unsigned i = 0; i < config->numAttrs; i++)
        overlaps |= config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    CUresult error = launch_overlapping(function, config->gridDimX, config->blockDimX, parameters,
                                        config->hStream, overlaps);
    for (unsigned i = 0; !error && i < config->numAttrs; i++)
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)
            config->attrs[i].value.launchCompletionEvent.event->last = before;
    return error;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
                          void **extra)
{
    DRIVER(cuLaunchKernelEx, launch_as_configured(config, f, kernelParams), config, f, kernelParams,
           extra);
}

static CUresult launch_on_devices(const CUDA_LAUNCH_PARAMS *list, unsigned count)
{
    CUresult error = CUDA_SUCCESS;
    for (; !error && count--; list++)
        error = launch_plainly(list->function, list->gridDimX, list->blockDimX, list->kernelParams,
                               list->hStream);
    return error;
}

CUresult cuLaunchCooperativeKernelMultiDevice(CUDA_LAUNCH_PARAMS *launchParamsList,
                                              unsigned numDevices, unsigned flags)
{
    DRIVER(cuLaunchCooperativeKernelMultiDevice, launch_on_devices(launchParamsList, numDevices),
           launchParamsList, numDevices);
}

/* ---- Launches whose shape and parameters are stored beforehand ---- */

CUresult cuFuncSetBlockShape(CUfunction hfunc, int x, int y, int z)
{
    DRIVER(cuFuncSetBlockShape, SET(&hfunc->block, (unsigned)x), hfunc, x, y, z);
}

CUresult cuFuncSetSharedSize(CUfunction hfunc, unsigned bytes)
{
    DRIVER(cuFuncSetSharedSize, CUDA_SUCCESS, hfunc, bytes);
}

CUresult cuParamSetv(CUfunction hfunc, int offset, void *ptr, unsigned numbytes)
{
    memcpy(hfunc->stored_parameters + offset, ptr, numbytes);
    return CUDA_SUCCESS;
}

CUresult cuParamSetSize(CUfunction hfunc, unsigned numbytes)
{
    return CUDA_SUCCESS;
}

CUresult cuLaunchGridAsync(CUfunction f, int grid_width, int grid_height, CUstream hStream)
{
    void *parameters[] = {f->stored_parameters, f->stored_parameters + sizeof(void *), NULL};
    DRIVER(cuLaunchGridAsync,
           launch_plainly(f, (unsigned)grid_width, f->block, parameters, hStream), f, grid_width,
           grid_height, hStream);
}
