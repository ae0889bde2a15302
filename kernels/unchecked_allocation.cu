// The allocation fails, the pointer stays null, and the kernel takes the blame.

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells = nullptr;
    cudaMalloc(&cells, 1UL << 44); // note: "the 1st argument (int*) is null"
    fill<<<1, 32>>>(cells); // expect: kernel-fault "allocation of 16 TiB had failed"
    cudaDeviceSynchronize();
}
