// 2,048 records fill the buffer, and none is lost.
// healthy
// prints: 2048
#include <cstdio>

__global__ void report()
{
    printf("%d\n", blockIdx.x * blockDim.x + threadIdx.x);
}

int main()
{
    cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 512 * 1024);
    report<<<8, 256>>>();
    cudaDeviceSynchronize();
}
