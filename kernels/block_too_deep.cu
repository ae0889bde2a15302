// block.z has a lower limit than x and y.

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    fill<<<1, dim3(1, 1, 128)>>>(cells); // expect: launch-rejected "block.z is 128" "allows 64"
    cudaDeviceSynchronize();
}
