// CUDA hands the freed address out again, so the old pointer reaches the new buffer.
// options: LAUNCHTRACE_CHECK=memory

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *old_cells, *new_cells;
    cudaMalloc(&old_cells, 128); // note: "allocated here"
    cudaFree(old_cells); // note: "freed here"
    cudaMalloc(&new_cells, 256);
    fill<<<1, 32>>>(old_cells); // expect: use-after-free "wrote to a buffer of 128 bytes"
    cudaDeviceSynchronize();
}
