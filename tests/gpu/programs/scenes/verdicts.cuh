// Ways to mislead the tracer that need the runtime, or more than the simulated GPU can do.
#pragma once

#include "common.cuh"

#include <cassert>
#include <csignal>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

__global__ void store_far_from(int *base, long index)
{
    base[index] = 1;
}

__global__ void require_below(int *value, int limit)
{
    assert(*value < limit);
}

SCENARIO(variable_at_freed_address)
{
    const char *source = ".version 8.0\n.target sm_90\n.address_size 64\n"
                         ".visible .global .align 4 .b8 table[67108864];\n";
    char *freed;
    CUmodule module;
    CUdeviceptr table;
    size_t size;
    store_far_from<<<1, 1>>>(cells, 0);
    CHECK(cudaMalloc(&freed, 64 << 20) || cudaFree(freed));
    CHECK(cuModuleLoadData(&module, source) || cuModuleGetGlobal(&table, &size, module, "table"));
    puts(table - (CUdeviceptr)freed < size ? "reused" : "elsewhere");
    store_far_from<<<1, 1>>>((int *)table, 1L << 40);
    cudaDeviceSynchronize();
}

SCENARIO(freed_in_stream_order)
{
    cudaStream_t stream = new_stream();
    int *freed;
    CHECK(cudaMallocAsync(&freed, 64 << 20, stream) || cudaFreeAsync(freed, stream));
    CHECK(cudaStreamSynchronize(stream));
    store_far_from<<<1, 1, 0, stream>>>(freed, 0);
    cudaDeviceSynchronize();
}

/* The graph has NODES. */
SCENARIO(assert_in_a_graph_loop)
{
    cudaStream_t stream = new_stream();
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < numbers[0]; i++) {
        if (i == 73)
            require_below<<<1, 1, 0, stream>>>(cells, 64);
        else
            spin<<<1, 1, 0, stream>>>(1000, cells + 1);
    }
    CHECK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&executable, graph, 0));
    for (int i = 0; i < 100; i++) {
        cudaGraphLaunch(executable, stream);
        add<<<1, 1, 0, stream>>>(cells, 1);
    }
    cudaStreamSynchronize(stream);
}

SCENARIO(dies_after_an_assert)
{
    add<<<1, 1>>>(cells, 1);
    require_below<<<1, 1>>>(cells, 0);
    usleep(500000);
    raise(SIGKILL);
}

/* CHANGE says whether the node is changed, or added. */
SCENARIO(refused_node)
{
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t executable;
    int one = 1;
    void *arguments[] = {&cells, &one};
    cudaKernelNodeParams launch = {(void *)add, 1, 1, 0, arguments};
    CHECK(cudaGraphCreate(&graph, 0) || cudaGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
    CHECK(cudaGraphInstantiate(&executable, graph, 0));
    launch.blockDim = 2048;
    if (numbers[0])
        cudaGraphExecKernelNodeSetParams(executable, node, &launch);
    else
        cudaGraphAddKernelNode(&node, graph, nullptr, 0, &launch);
    CHECK(cudaGraphLaunch(executable, 0) || cudaDeviceSynchronize());
}

/* The child of the next one. It records the event whose handle comes through the pipe READ_END. */
SCENARIO(records_for_its_parent)
{
    cudaIpcEventHandle_t handle;
    cudaEvent_t event;
    CHECK(read(numbers[0], &handle, sizeof handle) != sizeof handle ||
          cudaIpcOpenEventHandle(&event, handle));
    spin<<<1, 1>>>(1500000000, cells);
    CHECK(cudaEventRecord(event) || write(numbers[1], "", 1) != 1 || cudaDeviceSynchronize());
}

SCENARIO(waits_for_another_process)
{
    int down[2], up[2];
    char done;
    pid_t child;
    cudaEvent_t event;
    cudaIpcEventHandle_t handle;
    add<<<1, 1>>>(cells, 1);
    CHECK(pipe(down) || pipe(up) || cudaDeviceSynchronize());
    CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming | cudaEventInterprocess));
    CHECK(cudaIpcGetEventHandle(&handle, event) || write(down[1], &handle, sizeof handle) < 0);
    std::string from = std::to_string(down[0]), to = std::to_string(up[1]);
    const char *words[] = {"scenarios", "records_for_its_parent", from.c_str(), to.c_str(),
                           nullptr};
    CHECK(posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, (char **)words, environ));
    CHECK(close(up[1]) || read(up[0], &done, 1) != 1 || cudaStreamWaitEvent(0, event));
    add<<<1, 1>>>(cells, 1);
    CHECK(cudaDeviceSynchronize() || waitpid(child, nullptr, 0) != child);
}
