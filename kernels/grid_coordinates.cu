// Every thread of a 3-D grid prints where it is.
// healthy
// prints: 64
#include <cstdio>

__global__ void where_am_i()
{
    printf("block (%d,%d,%d) thread (%d,%d,%d)\n", blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y,
           threadIdx.z);
}

int main()
{
    where_am_i<<<dim3(2, 2, 2), dim3(2, 2, 2)>>>();
    cudaDeviceSynchronize();
}
