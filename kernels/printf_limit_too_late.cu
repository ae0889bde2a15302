// The buffer's size is fixed once a kernel has printed.
// prints: 4
#include <cstdio>

__global__ void report()
{
    printf("%d\n", blockIdx.x * blockDim.x + threadIdx.x);
}

int main()
{
    report<<<1, 4>>>();
    cudaDeviceSynchronize();
    cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 64 << 20); // expect: api-error "first launch"
}
