// The largest shapes that fit.
// healthy

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    fill<<<1, 1024>>>(cells);
    fill<<<1, dim3(4, 4, 64)>>>(cells);
    fill<<<dim3(1, 65535), 1>>>(cells);
    fill<<<1, 32, 48 * 1024>>>(cells);
    cudaDeviceSynchronize();
}
