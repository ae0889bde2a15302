// One block for each multiprocessor always fits.
// healthy

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    int blocks;
    cudaDeviceGetAttribute(&blocks, cudaDevAttrMultiProcessorCount, 0);
    void *in[] = {&cells};
    cudaLaunchCooperativeKernel(fill, blocks, 256, in);
    cudaDeviceSynchronize();
}
