// Running out of memory is no finding when the program handles it, nor is an unused null.
// healthy

__global__ void fill(int *cells, const int *optional)
{
    cells[threadIdx.x] = optional ? *optional : 1;
}

int main()
{
    int *cells = nullptr;
    for (size_t bytes = 1UL << 44; cudaMalloc(&cells, bytes) != cudaSuccess; bytes >>= 24)
        cudaGetLastError();
    fill<<<1, 32>>>(cells, nullptr);
    cudaDeviceSynchronize();
}
