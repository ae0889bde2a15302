// The fallback works, but the first failure is still waiting when the launch is checked.
#include <cstdio>

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    if (cudaMalloc(&cells, 1UL << 44) != cudaSuccess) // note: "came from this cudaMalloc"
        cudaMalloc(&cells, 1 << 20);
    fill<<<1, 32>>>(cells); // note: "succeeded"
    puts(cudaGetErrorName(cudaGetLastError())); // expect: stale-error "earlier cudaMalloc"
    cudaDeviceSynchronize();
}
