// Every kind of memory, used and then freed once.
// healthy
#include <initializer_list>

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *plain, *pitched, *pooled, *managed, *pinned, host[32] = {};
    size_t pitch;
    cudaMalloc(&plain, sizeof host);
    cudaMallocPitch(&pitched, &pitch, sizeof host, 4);
    cudaMallocAsync(&pooled, sizeof host, 0);
    cudaMallocManaged(&managed, sizeof host);
    cudaMallocHost(&pinned, sizeof host);
    cudaMemcpy(plain, host, sizeof host, cudaMemcpyHostToDevice);
    for (int *cells : {plain, pitched, pooled, managed, pinned})
        fill<<<1, 32>>>(cells);
    cudaFreeAsync(pooled, 0);
    cudaMemcpy(host, plain, sizeof host, cudaMemcpyDeviceToHost);
    for (int *cells : {plain, pitched, managed, (int *)nullptr})
        cudaFree(cells);
    cudaFreeHost(pinned);
    return host[31] == 1 ? 0 : 1;
}
