// Memory from new is not the GPU's to use, unless the system shares all memory with it.
// not with: pageable memory access

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells = new int[32];
    fill<<<1, 32>>>(cells); // expect: kernel-fault "ordinary host memory"
    cudaDeviceSynchronize();
}
