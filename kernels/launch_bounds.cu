// The kernel promised the compiler smaller blocks than it gets.

__global__ void __launch_bounds__(128) fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    fill<<<4, 256>>>(cells); // expect: launch-rejected "__launch_bounds__ allow 128"
    cudaDeviceSynchronize();
}
