// The lambda uses a member, so it captures `this`, which points into the host's stack.
// build: --extended-lambda
// not with: pageable memory access

template <typename Body> __global__ void each(Body body)
{
    body(threadIdx.x);
}

struct Row {
    int *cells;

    void count()
    {
        auto body = [=] __device__(int i) { cells[i] = i; };
        each<<<1, 32>>>(body); // expect: kernel-fault "ordinary host memory" "capture `this`"
    }
};

int main()
{
    Row row;
    cudaMalloc(&row.cells, 32 * sizeof(int));
    row.count();
    cudaDeviceSynchronize();
}
