// Captures, replays and updates.
#pragma once

#include "common.cuh"

static cudaGraph_t capture(cudaStream_t stream, int amount, int *middle)
{
    cudaGraph_t graph;
    cudaEvent_t forked, joined;
    cudaStream_t side = new_stream();
    CHECK(cudaEventCreate(&forked) || cudaEventCreate(&joined));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    add<<<1, 1, 0, stream>>>(cells, amount);
    CHECK(cudaEventRecord(forked, stream) || cudaStreamWaitEvent(side, forked));
    CHECK(cudaMemsetAsync(cells + 8, 0, 4, side));
    CHECK(cudaEventRecord(joined, side) || cudaStreamWaitEvent(stream, joined));
    add<<<2, 1, 0, stream>>>(middle, amount); // the middle node
    add<<<3, 1, 0, stream>>>(cells, amount);
    CHECK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

/* Through a clone, a child graph and both kinds of update. With a number, the third replay faults.
 */
SCENARIO(graphs)
{
    cudaStream_t stream = new_stream();
    cudaGraph_t clone, parent;
    cudaGraphExec_t plain, nested;
    cudaGraphNode_t child, last;
    CHECK(cudaGraphClone(&clone, capture(stream, 1, cells)));
    CHECK(cudaGraphInstantiate(&plain, clone));
    size_t nodes = 0;
    CHECK(cudaGraphGetNodes(clone, nullptr, &nodes));
    CHECK(cudaGraphLaunch(plain, stream));
    cudaGraphExecUpdateResultInfo info;
    CHECK(cudaGraphExecUpdate(plain, capture(stream, 10, cells), &info));
    CHECK(cudaGraphLaunch(plain, stream));
    CHECK(cudaGraphExecUpdate(plain, capture(stream, 100, numbers[0] == 1 ? WILD : cells), &info));
    cudaGraphLaunch(plain, stream);
    if (cudaStreamSynchronize(stream))
        return;

    int amount = 1000;
    void *in[] = {&cells, &amount};
    cudaKernelNodeParams launch = {(void *)add, 4, 1, 0, in};
    CHECK(cudaGraphCreate(&parent, 0));
    CHECK(cudaGraphAddChildGraphNode(&child, parent, nullptr, 0,
                                     capture(stream, 0, numbers[0] == 2 ? WILD : cells)));
    CHECK(cudaGraphAddKernelNode(&last, parent, &child, 1, &launch));
    CHECK(cudaGraphInstantiate(&nested, parent));
    launch.gridDim = 5;
    CHECK(cudaGraphExecKernelNodeSetParams(nested, last, &launch));
    cudaGraphLaunch(nested, stream);
    if (cudaStreamSynchronize(stream) == cudaSuccess)
        printf("%zu %d\n", nodes, cell(0));
}

SCENARIO(graph_that_allocates)
{
    cudaStream_t stream = new_stream();
    cudaGraph_t graph;
    cudaGraphExec_t replayable;
    int *scratch;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaMallocAsync(&scratch, 64, stream));
    add<<<1, 1, 0, stream>>>(scratch, 1);
    add<<<2, 1, 0, stream>>>(WILD, 1);
    CHECK(cudaFreeAsync(scratch, stream));
    CHECK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&replayable, graph));
    cudaGraphLaunch(replayable, stream);
    cudaDeviceSynchronize();
}
