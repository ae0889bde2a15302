// One step frees a buffer, and the struct that every step passes still points to it.
#include <nvtx3/nvToolsExt.h>
#include <string>

struct Fields {
    float *heat, *flow;
};

__global__ void advance(Fields fields)
{
    fields.heat[threadIdx.x] += fields.flow[threadIdx.x];
}

int main()
{
    Fields fields;
    cudaMalloc(&fields.heat, 64 << 20);
    cudaMalloc(&fields.flow, 64 << 20); // note: "allocated here"
    for (int step = 0; step < 20; step++) {
        nvtxRangePushA(("step " + std::to_string(step)).c_str());
        if (step == 17)
            cudaFree(fields.flow); // note: "the pointer at byte 8 of the 1st argument"
        advance<<<1, 256>>>(fields); // expect: kernel-fault "in step 17; the 18th launch"
        nvtxRangePop();
    }
    cudaDeviceSynchronize();
}
