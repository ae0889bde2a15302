// Three streams have work, but two wait for the first one's event and cannot be at fault.

__global__ void scatter(float *cells, long stride)
{
    for (long start = clock64(); clock64() - start < 50000000;) {
    }
    cells[threadIdx.x * stride] = 1;
}

int main()
{
    float *cells;
    cudaMalloc(&cells, 1 << 20);
    cudaStream_t streams[3];
    for (cudaStream_t &stream : streams)
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaEvent_t ready;
    cudaEventCreate(&ready);
    scatter<<<1, 64, 0, streams[0]>>>(cells, 1L << 36); // expect: kernel-fault "launch #1"
    cudaEventRecord(ready, streams[0]);
    for (int i = 1; i < 3; i++) {
        cudaStreamWaitEvent(streams[i], ready);
        scatter<<<1, 64, 0, streams[i]>>>(cells, 1);
    }
    cudaDeviceSynchronize();
}
