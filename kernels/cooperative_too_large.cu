// A cooperative grid must fit on the GPU all at once.

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    void *in[] = {&cells};
    cudaLaunchCooperativeKernel(fill, 100000, 256, in); // expect: launch-rejected "resident"
    cudaDeviceSynchronize();
}
