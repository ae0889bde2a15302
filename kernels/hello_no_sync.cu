// Nothing waits for the kernel, so the program ends before its output arrives.
// prints: 10
#include <cstdio>

__global__ void hello()
{
    for (long start = clock64(); clock64() - start < 100000000;) {
    }
    printf("hello from thread %d\n", threadIdx.x);
}

int main()
{
    hello<<<1, 10>>>(); // expect: printf-unflushed "10 lines"
}
