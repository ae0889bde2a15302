// cudaDeviceReset waits for the kernel, and returns success all the same.

__global__ void scatter(float *cells, long stride)
{
    cells[threadIdx.x * stride] = 1;
}

int main()
{
    float *cells;
    cudaMalloc(&cells, 1 << 20);
    scatter<<<1, 64>>>(cells, 1L << 36); // expect: kernel-fault "before cudaDeviceReset"
    return cudaDeviceReset();
}
