// 2,304 threads print into a buffer with room for 2,048 records.
// prints: 2048
#include <cstdio>

__global__ void report()
{
    printf("%d\n", blockIdx.x * blockDim.x + threadIdx.x);
}

int main()
{
    cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 512 * 1024);
    report<<<9, 256>>>(); // expect: printf-overflow "256 records" "589,824 bytes would"
    cudaDeviceSynchronize();
}
