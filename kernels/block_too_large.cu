// Each side of the block is allowed, but not their product.

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    fill<<<1, dim3(32, 32, 2)>>>(cells); // expect: launch-rejected "2,048 threads" "at most 1,024"
    cudaGetLastError(); // note: "read this error"
    cudaDeviceSynchronize();
}
