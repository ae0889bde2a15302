// The same launch as shared_without_opt_in, after opting in.
// healthy

__global__ void stage(int *cells)
{
    __shared__ int fixed[4096];
    extern __shared__ int extra[];
    fixed[threadIdx.x] = extra[threadIdx.x] = cells[threadIdx.x];
    __syncthreads();
    cells[threadIdx.x] = fixed[threadIdx.x ^ 1] + extra[threadIdx.x ^ 1];
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    cudaFuncSetAttribute(stage, cudaFuncAttributeMaxDynamicSharedMemorySize, 40960);
    stage<<<1, 64, 40960>>>(cells);
    cudaDeviceSynchronize();
}
