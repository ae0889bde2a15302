// cudaDeviceReset waits for the kernel too.
// healthy
// prints: 10
#include <cstdio>

__global__ void hello()
{
    printf("hello from thread %d\n", threadIdx.x);
}

int main()
{
    hello<<<1, 10>>>();
    cudaDeviceReset();
}
