// As many values as a device printf carries, with percent signs between them, and twice.
// prints: 2
// healthy
#include <cstdio>

#define EIGHT_FORMATS "%d %d%% %d %d %d %d %d %d "
#define EIGHT(n) n, n, n, n, n, n, n, n

__global__ void show(int n)
{
    printf(EIGHT_FORMATS EIGHT_FORMATS EIGHT_FORMATS EIGHT_FORMATS "100%%\n", EIGHT(n), EIGHT(n), EIGHT(n), EIGHT(n));
}

int main()
{
    show<<<1, 2>>>(7);
    cudaDeviceSynchronize();
}
