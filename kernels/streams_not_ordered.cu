// The default stream does not wait for a non-blocking one.
// options: LAUNCHTRACE_CHECK=streams
// suspects: 2

__global__ void produce(int *cells)
{
    cells[threadIdx.x] = 1;
}

__global__ void consume(const int *cells, int *sum)
{
    atomicAdd(sum, cells[threadIdx.x]);
}

int main()
{
    int *cells, *sum;
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMalloc(&cells, 32 * sizeof(int)); // note: "the 1st argument (int const*) of `consume`"
    cudaMalloc(&sum, sizeof(int));
    produce<<<1, 32, 0, stream>>>(cells);
    consume<<<1, 32>>>(cells, sum); // expect: stream-race "`consume` and `produce`"
    cudaDeviceSynchronize();
}
