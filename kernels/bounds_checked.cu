// Each thread checks its index, and every element is written before it is copied back.
// options: LAUNCHTRACE_CHECK=all
// healthy

__global__ void fill(float *values, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        values[i] = 1;
}

int main()
{
    const int n = 1001;
    float *values, host[n];
    cudaMalloc(&values, sizeof host);
    fill<<<(n + 255) / 256, 256>>>(values, n);
    cudaMemcpy(host, values, sizeof host, cudaMemcpyDeviceToHost);
    cudaFree(values);
    return host[n - 1] == 1 ? 0 : 1;
}
