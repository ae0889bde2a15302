// Faults whose culprit is hard to name.
#pragma once

#include "common.cuh"

#include <unistd.h>

/* The copy's source is unmapped while the copy waits its turn. */
SCENARIO(copy_fault)
{
    CUmemAllocationProp where = {CU_MEM_ALLOCATION_TYPE_PINNED};
    where.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemAccessDesc access = {where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory;
    CUdeviceptr address;
    size_t size = 2 << 20;
    CHECK(cuMemCreate(&memory, size, &where, 0));
    CHECK(cuMemAddressReserve(&address, size, 0, 0, 0));
    CHECK(cuMemMap(address, size, 0, memory, 0));
    CHECK(cuMemSetAccess(address, size, &access, 1));
    cudaStream_t stream = new_stream();
    add<<<1, 1, 0, stream>>>(cells, 1);
    spin<<<1, 1, 0, stream>>>(300000000, cells);
    CHECK(cudaMemsetAsync((void *)address, 0, 1 << 20, stream));
    add<<<1, 1, 0, stream>>>(cells, 1);
    CHECK(cuMemUnmap(address, size));
    printf("%d\n", cudaDeviceSynchronize());
}

SCENARIO(two_suspects)
{
    cudaStream_t first = new_stream(), second = new_stream();
    add<<<1, 1>>>(cells, 0);
    CHECK(cudaDeviceSynchronize());
    spin<<<1, 1, 0, first>>>(1000000000, cells);
    add<<<1, 1, 0, second>>>(numbers[0] ? nullptr : WILD, 1);
    cudaDeviceSynchronize();
}

SCENARIO(two_contexts)
{
    CUcontext other;
    say<<<1, 1>>>(3);
    CHECK(cudaDeviceSynchronize());
#if CUDA_VERSION >= 13000
    CHECK(cuCtxCreate(&other, nullptr, 0, 0));
#else
    CHECK(cuCtxCreate(&other, 0, 0));
#endif
    say<<<1, 1>>>(5);
    CHECK(cudaDeviceSynchronize());
    add<<<1, 1>>>(WILD, 1);
    usleep(200000);
    CHECK(cuCtxPopCurrent(&other));
    cudaDeviceSynchronize();
}

SCENARIO(fault_then_sleep)
{
    add<<<1, 1>>>(WILD, 1);
    sleep(2);
}

/* Faults in the rank that NUMBER names. */
SCENARIO(ranked)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    for (int i = 0; i < 5; i++)
        add<<<1, 1>>>(i == 2 && atoi(rank) == numbers[0] ? WILD : cells, 1); // the ranked launch
    cudaDeviceSynchronize();
}

__global__ void store(int *target, int amount)
{
    *target = amount;
}

SCENARIO(one_of_many)
{
    for (int launch = 1; launch <= 10000; launch++)
        store<<<64, 256>>>(launch == 5000 ? WILD : cells, 1);
    cudaDeviceSynchronize();
}
