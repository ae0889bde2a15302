// One row per grid.y entry works until the matrix has more than 65,535 rows.

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    int rows = 70000;
    fill<<<dim3(1, rows), 256>>>(cells); // expect: launch-rejected "grid.y is 70,000" "65,535"
    cudaDeviceSynchronize();
}
