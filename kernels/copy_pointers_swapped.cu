// cudaMemcpy takes its destination first. Changing the direction would overwrite the results.

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    int host[32] = {};
    fill<<<1, 32>>>(cells);
    auto direction = cudaMemcpyDeviceToHost;
    cudaMemcpy(cells, host, sizeof host, direction); // expect: api-error "swapped"
}
