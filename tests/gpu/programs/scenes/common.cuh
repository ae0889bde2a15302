// What the scenarios share.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <map>
#include <string>

#define CHECK(call)                                                                                \
    if (int error = (call)) {                                                                      \
        printf("line %d: error %d\n", __LINE__, error);                                            \
        exit(3);                                                                                   \
    }

static std::map<std::string, void (*)()> scenarios;

#define SCENARIO(name)                                                                             \
    static void name();                                                                            \
    static const auto name##_entry = scenarios.emplace(#name, name);                               \
    static void name()

static int *cells;
static long numbers[2];
static int *const WILD = (int *)(1L << 46);

__device__ long nanoseconds()
{
    long now;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now));
    return now;
}

__global__ void add(int *target, int amount)
{
    atomicAdd(target, amount);
}

__global__ void spin(long duration, int *target)
{
    for (long start = nanoseconds(); nanoseconds() - start < duration;) {
    }
    atomicAdd(target, 1);
}

__global__ void say(int lines)
{
    for (int i = 0; i < lines; i++)
        printf("%d\n", i);
}

static int cell(int index)
{
    int value = -1;
    CHECK(cudaMemcpy(&value, cells + index, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

static cudaStream_t new_stream()
{
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}
