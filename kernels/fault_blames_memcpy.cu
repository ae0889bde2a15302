// One launch of many goes wrong, and an innocent copy gets the error.
#include <cstdio>

__global__ void scatter(float *cells, long stride)
{
    cells[threadIdx.x * stride] = 1;
}

static void update_cells(float *cells, int step)
{
    long stride = step == 100 ? 1L << 36 : 1;
    scatter<<<8, 64>>>(cells, stride); // expect: kernel-fault "launch #101" "illegal address"
}

int main()
{
    float *cells, first;
    cudaMalloc(&cells, 1 << 20);
    for (int step = 0; step < 201; step++)
        update_cells(cells, step);
    cudaError_t error = cudaMemcpy(&first, cells, sizeof first, cudaMemcpyDeviceToHost);
    printf("cudaMemcpy: %s\n", cudaGetErrorName(error));
}
