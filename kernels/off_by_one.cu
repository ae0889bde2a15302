// `<=` lets one more thread write. That element is still in the buffer's page, so nothing faults.
// options: LAUNCHTRACE_CHECK=memory

__global__ void fill(float *values, int n)
{
    if (threadIdx.x <= n)
        values[threadIdx.x] = 1;
}

int main()
{
    const int n = 101;
    float *values;
    cudaMalloc(&values, n * sizeof(float)); // note: "the 1st argument (float*) of `fill`"
    fill<<<1, 128>>>(values, n); // expect: out-of-bounds "element 101 of 101"
    cudaFree(values); // noticed: cudaFree
}
