// CUDA does not survive fork.
#include <sys/wait.h>
#include <unistd.h>

__global__ void fill(int *cells)
{
    cells[threadIdx.x] = 1;
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20); // note: "initialised CUDA here"
    fill<<<1, 32>>>(cells);
    if (fork() == 0) {
        cudaMalloc(&cells, 1 << 20); // expect: used-after-fork "forked after"
        _exit(0);
    }
    wait(nullptr);
    cudaDeviceSynchronize();
}
