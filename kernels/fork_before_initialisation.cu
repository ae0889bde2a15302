// Parent and child each start CUDA for themselves.
// healthy
#include <sys/wait.h>
#include <unistd.h>

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    pid_t child = fork();
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    fill<<<1, 32>>>(cells);
    cudaDeviceSynchronize();
    if (child)
        wait(nullptr);
}
