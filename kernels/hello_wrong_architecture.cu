// Built for a GPU that is not this one, with no PTX to fall back on.
// build: -gencode arch=compute_75,code=sm_75
// not on: sm_75
#include <cstdio>

__global__ void hello()
{
    printf("hello from thread %d\n", threadIdx.x);
}

int main()
{
    for (int i = 0; i < 3; i++)
        hello<<<1, 10>>>(); // expect: no-kernel-image "`hello` never ran" "-arch=sm_"
    cudaDeviceSynchronize();
}
