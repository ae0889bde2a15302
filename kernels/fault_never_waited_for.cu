// The kernel crashes, nobody asks, and the program exits with status 0.

__global__ void scatter(float *cells, long stride)
{
    cells[threadIdx.x * stride] = 1;
}

int main()
{
    float *cells;
    cudaMalloc(&cells, 1 << 20);
    scatter<<<1, 64>>>(cells, 1);
    scatter<<<1, 64>>>(cells, 1L << 36); // expect: kernel-fault "launch #2" "wait at exit"
}
