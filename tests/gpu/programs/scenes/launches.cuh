// Forms of launch, and what is recorded about them.
#pragma once

#include "common.cuh"

#include <launchtrace.h>

SCENARIO(forms)
{
    int one = 1;
    void *in[] = {&cells, &one};
    CUfunction function;
    CHECK(cudaGetFuncBySymbol(&function, (void *)add));
    add<<<1, 1>>>(cells, 1);
    CHECK(cudaLaunchKernel(add, 2, 1, in, 16));
    CHECK(cudaLaunchCooperativeKernel(add, 3, 1, in));
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t config = {4, 1, 0, cudaStreamPerThread, &cluster, 1};
    CHECK(cudaLaunchKernelEx(&config, add, cells, 1));
    CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    CHECK(cuLaunchKernel(function, 5, 1, 1, 1, 1, 1, 0, 0, in, 0));
    CHECK(cuLaunchCooperativeKernel(function, 6, 1, 1, 1, 1, 1, 0, 0, in));
    cudaEvent_t event;
    CHECK(cudaEventCreate(&event));
    CHECK(cudaEventRecord(event));
    CUlaunchConfig driver_config = {7, 1, 1, 1, 1, 1};
    CHECK(cuLaunchKernelEx(&driver_config, function, in, 0));
    CHECK(cudaEventSynchronize(event));
    printf("%d\n", cell(0));
    say<<<8, 1>>>(1);
    CHECK(cudaDeviceReset());
    say<<<9, 1>>>(1);
    CHECK(cudaDeviceSynchronize());
}

__global__ void __cluster_dims__(2, 1, 1) paired()
{
}

SCENARIO(compiled_cluster)
{
    paired<<<4, 1>>>();
}

/* COUNT launches of MILLISECONDS each. */
SCENARIO(busy)
{
    for (long i = 0; i < numbers[0]; i++)
        spin<<<1, 1>>>(numbers[1] * 1000000, cells); // the spinning launch
    puts("launched");
    fflush(stdout);
    CHECK(cudaDeviceSynchronize());
}

SCENARIO(labelled)
{
    launchtrace_label("healthy");
    add<<<1, 1>>>(cells, 1);
    launchtrace_wait();
    printf("%ld\n", launchtrace_finding_count());
    launchtrace_label("faulty");
    add<<<1, 1>>>(WILD, 1);
    launchtrace_label("innocent");
    launchtrace_wait();
    printf("%ld %d\n", launchtrace_finding_count(), cudaGetLastError());
}

SCENARIO(error_stays_pending)
{
    add<<<1, 2048>>>(cells, 1);
    add<<<1, 1>>>(cells, 1);
    cudaError_t synced = cudaDeviceSynchronize(), first = cudaGetLastError();
    printf("%d %d %d\n", synced, first, cudaGetLastError());
}

SCENARIO(outgrows_the_limit)
{
    launchtrace_label("early");
    add<<<1, 2048>>>(cells, 1);
    cudaGetLastError();
    say<<<1, 1>>>(3);
    for (int i = 0; i < 40000; i++)
        add<<<1, 1>>>(cells, 1);
    add<<<1, 1>>>(WILD, 1);
    cudaDeviceSynchronize();
}

SCENARIO(chatter)
{
    CHECK(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 512 * 1024));
    say<<<numbers[0], 32>>>(numbers[1]);
    CHECK(cudaDeviceSynchronize());
}
