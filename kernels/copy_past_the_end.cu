// The size is in bytes twice over.

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    static int host[4 << 20];
    int *cells;
    cudaMalloc(&cells, 1 << 20); // note: "allocated here"
    fill<<<1, 32>>>(cells);
    cudaMemcpy(host, cells, 4 << 20, cudaMemcpyDeviceToHost); // expect: api-error "1,048,576"
}
