// Memory from cudaMalloc is not the host's to read.
// ends with: SIGSEGV

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 32 * sizeof(int)); // note: "12 bytes into 128 bytes of device memory"
    fill<<<1, 32>>>(cells);
    cudaDeviceSynchronize();
    return cells[3]; // expect: host-access "host code read device memory" "cudaMemcpy"
}
