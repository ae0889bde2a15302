// An optional null pointer, a host pointer that goes unused, dynamic shared memory with its size,
// the device's heap, a constant and a range.
// healthy
#include <nvtx3/nvToolsExt.h>

__constant__ int gain;

struct View {
    const char *label;
    int *cells, *mask;
};

__global__ void scale(View view)
{
    extern __shared__ int tile[];
    auto own = (volatile int *)malloc(sizeof(int));
    *own = tile[threadIdx.x] = view.mask ? view.mask[threadIdx.x] : gain;
    view.cells[threadIdx.x] = *own;
    free((void *)own);
}

int main()
{
    View view = {"cells"};
    cudaMalloc(&view.cells, 512 * sizeof(int));
    int wanted = 2, last = 0;
    cudaMemcpyToSymbol(gain, &wanted, sizeof gain);
    nvtxRangePushA("scaling");
    scale<<<1, 512, 512 * sizeof(int)>>>(view);
    nvtxRangePop();
    cudaMemcpy(&last, view.cells + 511, sizeof last, cudaMemcpyDeviceToHost);
    return last != wanted;
}
