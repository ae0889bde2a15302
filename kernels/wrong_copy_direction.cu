// The results never arrive, because the copy is told to go the other way.

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    int host[32];
    fill<<<1, 32>>>(cells);
    auto direction = cudaMemcpyHostToDevice;
    cudaMemcpy(host, cells, sizeof host, direction); // expect: api-error "cudaMemcpyDeviceToHost"
}
