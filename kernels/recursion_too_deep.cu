// A thread has about a kilobyte of stack unless the program asks for more.

__device__ __noinline__ int depth_of(int level)
{
    volatile int scratch[64];
    scratch[level % 64] = level;
    return level ? depth_of(level - 1) + (scratch[level % 64] > 0) : 0;
}

__global__ void descend(int *result, int levels)
{
    *result = depth_of(levels);
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    descend<<<1, 1>>>(cells, 100000); // expect: kernel-fault "cudaLimitStackSize"
    cudaDeviceSynchronize();
}
