// The same kernel has its body when it is compiled for this GPU.
// needs: sm_80
// healthy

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
    count_lanes<<<1, 32>>>(count);
    cudaDeviceSynchronize();
}
