// Stream 0 is the thread's own stream in this build, and cudart is a shared library.
// build: --default-stream per-thread -cudart shared

__global__ void scatter(float *cells, long stride)
{
    cells[threadIdx.x * stride] = 1;
}

int main()
{
    float *cells;
    cudaMalloc(&cells, 1 << 20);
    scatter<<<1, 64>>>(cells, 1);
    scatter<<<1, 64>>>(cells, 1L << 36); // expect: kernel-fault "launch #2"
    cudaStreamSynchronize(0); // noticed: cudaStreamSynchronize
}
