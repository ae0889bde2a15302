// Kernels whose lines and asserts are looked up. The stand-in knows what their names mean.
#include <cassert>

__device__ __forceinline__ void put(int *cell, int value)
{
    *cell = value; // the inlined store
}

__device__ __noinline__ void check(int n)
{
    assert(n != 7);
}

extern "C" {

__global__ void plain(int *cells, int n)
{
    cells[n] = 1;
}

__global__ void misaligns(int *cells, int n)
{
#ifdef SECOND
    put(cells, n + 1); // the second module's call
#else
    put(cells, n); // the call
#endif
}

__global__ void overshares(int *cells, int n)
{
    extern __shared__ volatile int tile[];
    tile[n] = 1;
}

__global__ void allocates_and_writes(int **cells, int n)
{
    *cells = (int *)malloc(n);
}

__global__ void asserts(int *cells, int n)
{
    assert(n < 5);
}

__global__ void asserts_in_a_call(int *cells, int n)
{
    check(n);
}

__global__ void spinner()
{
}
}
