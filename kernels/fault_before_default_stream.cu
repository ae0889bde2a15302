// The default stream waits for ordinary streams, so its launch had not started.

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
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    scatter<<<1, 64, 0, stream>>>(cells, 1L << 36); // expect: kernel-fault "launch #1"
    scatter<<<1, 64>>>(cells, 1);
    cudaDeviceSynchronize();
}
