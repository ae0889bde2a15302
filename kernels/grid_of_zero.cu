// Dividing without rounding up gives no blocks for a small input.

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    int count = 100, block = 256;
    fill<<<count / block, block>>>(cells); // expect: launch-rejected "grid.x is 0"
    cudaDeviceSynchronize();
}
