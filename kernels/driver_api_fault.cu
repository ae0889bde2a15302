// No runtime at all: the driver API, and a kernel in PTX.
// build: -x c++ -cudart none -lcuda
#include <cuda.h>

static const char PTX[] = ".version 7.0\n.target sm_70\n.address_size 64\n"
                          ".entry poke(.param .u64 target) {\n"
                          "  .reg .u64 address;\n"
                          "  ld.param.u64 address, [target];\n"
                          "  st.global.u32 [address], 1;\n"
                          "}\n";

int main()
{
    CUcontext context;
    CUmodule module;
    CUfunction poke;
    CUdeviceptr cell;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuModuleLoadData(&module, PTX);
    cuModuleGetFunction(&poke, module, "poke");
    cuMemAlloc(&cell, 64 << 20);
    size_t size = sizeof cell;
    void *in[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &cell, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, 0};
    cuLaunchKernel(poke, 1, 1, 1, 1, 1, 1, 0, 0, 0, in);
    cuMemFree(cell); // note: "was freed here"
    cuLaunchKernel(poke, 1, 1, 1, 1, 1, 1, 0, 0, 0, in); // expect: kernel-fault "launch #2"
    cuCtxSynchronize(); // noticed: cuCtxSynchronize
}
