// Static and dynamic shared memory together pass 48 KiB, which needs an opt-in.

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
    stage<<<1, 64, 40960>>>(cells); // expect: launch-rejected "32,768" "16,384 static" "opt in"
    cudaDeviceSynchronize();
}
