// More than the buffer holds between two syncs, but the driver prints it along the way.
// healthy
// prints: 4800
#include <cstdio>
#include <unistd.h>

__global__ void report()
{
    printf("%d\n", blockIdx.x * blockDim.x + threadIdx.x);
}

int main()
{
    cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 512 * 1024);
    for (int i = 0; i < 150; i++) {
        report<<<1, 32>>>();
        usleep(10000);
    }
    cudaDeviceSynchronize();
}
