// The usual checking macro sees nothing: a refused launch does not fail the sync after it.
#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                                                                    \
    if (cudaError_t error = (call)) {                                                                                  \
        printf("%s\n", cudaGetErrorString(error));                                                                     \
        exit(1);                                                                                                       \
    }

__global__ void hello()
{
    printf("hello\n");
}

int main()
{
    hello<<<1, 2048>>>(); // expect: launch-rejected "2,048 threads" "allows 1,024" "never read"
    CHECK(cudaDeviceSynchronize());
    printf("all done\n");
}
