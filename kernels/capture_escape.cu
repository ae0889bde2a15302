// One launch forgets its stream, so it runs once now and never in a replay.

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
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal); // note: "capture began"
    scatter<<<1, 64, 0, stream>>>(cells, 1);
    scatter<<<1, 64>>>(cells, 2); // expect: capture-escape "replays will skip it"
    scatter<<<1, 64, 0, stream>>>(cells, 3);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&replayable, graph);
    cudaGraphLaunch(replayable, stream);
    cudaDeviceSynchronize();
}
