// Kernels whose machine code the cubin reader is tested on.
#include <cstdio>

__device__ __noinline__ void say()
{
    printf("hello\n");
}

__device__ __noinline__ int fibonacci(int n)
{
    return n < 2 ? n : fibonacci(n - 1) * fibonacci(n - 2) + 1;
}

extern "C" {

__global__ void plain(int *target)
{
    *target = 1;
}

__global__ void does_nothing(int *)
{
}

__global__ void prints_through_a_call()
{
    say();
}

__global__ void printer()
{
    printf("line\n");
}

__global__ void late_printer()
{
    printf("line\n");
}

__global__ void recurses(int *target)
{
    *target = fibonacci(*target);
}

__global__ void triggers()
{
    asm volatile("griddepcontrol.launch_dependents;");
}

__global__ void faulty_parent(int *target)
{
    plain<<<1, 1>>>(target);
}

__global__ void launches_a_graph(cudaGraphExec_t graph)
{
    cudaGraphLaunch(graph, cudaStreamGraphFireAndForget);
}
}
