// A graph keeps the addresses that it captured, whatever becomes of the memory.
// suspects: 3

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *kept, *scratch;
    cudaMalloc(&kept, 1 << 20);
    cudaMalloc(&scratch, 64 << 20);
    cudaStream_t stream = cudaStreamPerThread;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    fill<<<1, 32, 0, stream>>>(kept);
    fill<<<1, 32, 0, stream>>>(scratch); // expect: kernel-fault "a write" "of the node `fill`"
    fill<<<1, 32, 0, stream>>>(kept);
    cudaGraph_t graph;
    cudaStreamEndCapture(stream, &graph);
    cudaGraphExec_t replay;
    cudaGraphInstantiate(&replay, graph);
    cudaFree(scratch); // note: "64 MiB of memory that was freed"
    cudaGraphLaunch(replay, stream);
    cudaDeviceSynchronize();
}
