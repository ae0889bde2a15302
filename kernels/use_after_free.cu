// The kernel gets memory that has gone back to the driver.

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 64 << 20); // note: "allocated here"
    cudaFree(cells); // note: "64 MiB of memory that was freed"
    fill<<<1, 32>>>(cells); // expect: kernel-fault "illegal address"
    cudaDeviceSynchronize();
}
