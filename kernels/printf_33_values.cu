// A device printf carries 32 values, and the 33rd prints as garbage.
// prints: 1
#include <cstdio>

#define EIGHT_FORMATS "%d %d %d %d %d %d %d %d "
#define EIGHT(n) n, n, n, n, n, n, n, n

__global__ void show(int n)
{
    printf(EIGHT_FORMATS EIGHT_FORMATS EIGHT_FORMATS EIGHT_FORMATS "%d\n", EIGHT(n), EIGHT(n), EIGHT(n), EIGHT(n), n);
}

int main()
{
    show<<<1, 1>>>(7); // expect: printf-arguments "has 33 values"
    cudaDeviceSynchronize();
}
