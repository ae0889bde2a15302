// n / 256 blocks leave the last 232 elements out.
// options: LAUNCHTRACE_CHECK=unwritten

__global__ void fill(float *values)
{
    values[blockIdx.x * blockDim.x + threadIdx.x] = 1;
}

int main()
{
    const int n = 1000;
    float *values, host[n];
    cudaMalloc(&values, sizeof host); // note: "allocated here"
    fill<<<n / 256, 256>>>(values); // expect: unwritten-memory "elements 768 to 999 of 1,000"
    cudaMemcpy(host, values, sizeof host, cudaMemcpyDeviceToHost); // noticed: cudaMemcpy
}
