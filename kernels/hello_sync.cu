// Ten threads print, and the sync lets their output through.
// healthy
// prints: 10
#include <cstdio>

__global__ void hello()
{
    printf("hello from thread %d\n", threadIdx.x);
}

int main()
{
    printf("hello from the CPU\n");
    hello<<<1, 10>>>();
    cudaDeviceSynchronize();
}
