// The finding carries the failed condition.
#include <cassert>

__global__ void look_up(int *cells, int row, int rows)
{
    assert(row < rows);
    cells[0] = cells[row];
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    look_up<<<1, 1>>>(cells, 12, 10); // expect: kernel-fault "`row < rows`" "device assert"
    cudaDeviceSynchronize(); // noticed: cudaDeviceSynchronize
}
