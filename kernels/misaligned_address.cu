// A float4 must start at a multiple of 16 bytes.

__global__ void clear(float4 *cells)
{
    cells[threadIdx.x] = make_float4(0, 0, 0, 0); // inside
}

int main()
{
    float *cells;
    cudaMalloc(&cells, 1 << 20);
    clear<<<1, 32>>>((float4 *)(cells + 1)); // expect: kernel-fault "not a multiple of 16"
    cudaDeviceSynchronize();
}
