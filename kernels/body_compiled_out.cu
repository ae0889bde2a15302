// Compiled for an older GPU, as nvcc does without -arch, the kernel has no body.
// build: -gencode arch=compute_75,code=compute_75
// not on: sm_75

__global__ void count_lanes(unsigned *count)
{
#if __CUDA_ARCH__ >= 800
    *count = __reduce_add_sync(~0U, 1U);
#endif
}

int main()
{
    unsigned *count;
    cudaMalloc(&count, sizeof *count);
    count_lanes<<<1, 32>>>(count); // expect: empty-kernel "compiled for sm_75"
    cudaDeviceSynchronize();
}
