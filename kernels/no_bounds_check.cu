// The last block has more threads than elements. CUDA lets them run on into the next buffer.
// options: LAUNCHTRACE_CHECK=memory

__global__ void fill(float *values)
{
    values[blockIdx.x * blockDim.x + threadIdx.x] = 1;
}

int main()
{
    const int n = 1000;
    float *values;
    cudaMalloc(&values, n * sizeof(float)); // note: "past the end of the buffer of the 1st"
    fill<<<(n + 255) / 256, 256>>>(values); // expect: out-of-bounds "wrote past" "1,024 threads"
    cudaDeviceSynchronize();
}
