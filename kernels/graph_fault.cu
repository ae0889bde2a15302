// With markers=all, a fault in a replay leads to the line that captured the node.
// options: LAUNCHTRACE_MARKERS=all

__global__ void scatter(float *cells, long stride)
{
    cells[threadIdx.x * stride] = 1;
}

int main()
{
    float *cells;
    cudaMalloc(&cells, 1 << 20);
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaGraph_t graph;
    cudaGraphExec_t replayable;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    scatter<<<1, 64, 0, stream>>>(cells, 1);
    scatter<<<1, 64, 0, stream>>>(cells, 1L << 36); // expect: kernel-fault "node of launch #1"
    scatter<<<1, 64, 0, stream>>>(cells, 3);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&replayable, graph);
    cudaGraphLaunch(replayable, stream); // note: "replay 1 of graph 1"
    cudaDeviceSynchronize();
}
