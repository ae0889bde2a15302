// No GPU has this much. The opt-in fails unchecked, and then so does the launch.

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
    auto limit = cudaFuncAttributeMaxDynamicSharedMemorySize;
    cudaFuncSetAttribute(stage, limit, 1 << 20); // expect: api-error "1,048,576" note: "was refused"
    stage<<<1, 64, 1 << 20>>>(cells); // expect: launch-rejected "this GPU allows"
    cudaDeviceSynchronize();
}
