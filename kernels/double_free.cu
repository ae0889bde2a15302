// The second free fails, and nobody looks.

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    fill<<<1, 32>>>(cells);
    cudaFree(cells); // note: "first freed here"
    cudaFree(cells); // expect: api-error "already been freed"
}
