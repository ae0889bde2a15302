// The kernel waits 3 s for a flag that nobody sets.
// options: LAUNCHTRACE_HANG_TIMEOUT_S=1

__device__ long nanoseconds()
{
    long now;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now));
    return now;
}

__global__ void await_flag(volatile int *flag)
{
    for (long start = nanoseconds(); !*flag && nanoseconds() - start < 3000000000;) {
    }
}

int main()
{
    int *cells;
    cudaMalloc(&cells, 1 << 20);
    cudaMemset(cells, 0, sizeof *cells);
    await_flag<<<1, 1>>>(cells); // expect: kernel-hang "`await_flag` has not finished"
    cudaDeviceSynchronize(); // note: "waits in cudaDeviceSynchronize"
}
