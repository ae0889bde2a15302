// A full block of a kernel that keeps many values in registers does not fit.

__global__ void mix(int *cells, int rounds)
{
    int values[120];
#pragma unroll
    for (int i = 0; i < 120; i++)
        values[i] = cells[i * 1024 + threadIdx.x];
    for (int round = 0; round < rounds; round++)
#pragma unroll
        for (int i = 0; i < 120; i++)
            values[i] = values[i] * values[(i + 7) % 120] + round;
#pragma unroll
    for (int i = 0; i < 120; i++)
        cells[i * 1024 + threadIdx.x] = values[i];
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    mix<<<1, 1024>>>(cells, 8); // expect: launch-rejected "registers each" "a block has 65,536"
    cudaDeviceSynchronize();
}
