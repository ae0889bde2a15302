// Kernels that run at the same time.
#pragma once

#include "common.cuh"

#include <vector>

/* Sees its dependent's flag only if the two really overlap. */
__global__ void primary(volatile int *flags)
{
    cudaTriggerProgrammaticLaunchCompletion();
    for (long start = nanoseconds(); !flags[0] && nanoseconds() - start < 500000000;) {
    }
    flags[1] = flags[0];
}

__global__ void dependent(volatile int *flags)
{
    flags[0] = 1;
}

static void launch_overlapping(cudaStream_t stream, int *flags)
{
    cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {1, 1, 0, stream, &overlap, 1};
    cudaLaunchKernelEx(&config, dependent, flags);
}

SCENARIO(overlap)
{
    cudaStream_t stream = new_stream();
    cudaFuncAttributes loads_it;
    cudaFuncGetAttributes(&loads_it, dependent);
    for (int pair = 0; pair < 3; pair++) {
        primary<<<1, 1, 0, stream>>>(cells + 2 * pair);
        launch_overlapping(stream, cells + 2 * pair);
    }
    CHECK(cudaDeviceSynchronize());
    printf("%d %d %d\n", cell(1), cell(3), cell(5));
}

SCENARIO(overlap_fault)
{
    cudaStream_t stream = new_stream();
    cudaFuncAttributes loads_it;
    cudaFuncGetAttributes(&loads_it, dependent);
    add<<<1, 1, 0, stream>>>(cells + 9, 1);
    primary<<<1, 1, 0, stream>>>(cells);
    launch_overlapping(stream, WILD);
    add<<<1, 1, 0, stream>>>(cells + 9, 1);
    cudaDeviceSynchronize();
}

__global__ void meet(volatile int *arrived, int count, int *met)
{
    atomicAdd((int *)arrived, 1);
    for (long start = nanoseconds(); *arrived < count && nanoseconds() - start < 500000000;) {
    }
    atomicAdd(met, *arrived == count);
}

SCENARIO(kernels_meet)
{
    std::vector<cudaStream_t> streams(numbers[0]);
    for (cudaStream_t &stream : streams)
        stream = new_stream();
    for (cudaStream_t stream : streams)
        meet<<<1, 1, 0, stream>>>(cells, numbers[0], cells + 1);
    CHECK(cudaDeviceSynchronize());
    printf("%d met\n", cell(1));
}
