// Capture and replay work as they do without the tracer.
// healthy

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
    scatter<<<1, 64, 0, stream>>>(cells, 2);
    scatter<<<1, 64, 0, stream>>>(cells, 3);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&replayable, graph);
    for (int i = 0; i < 10; i++)
        if (cudaGraphLaunch(replayable, stream) != cudaSuccess)
            return 1;
    cudaDeviceSynchronize();
}
