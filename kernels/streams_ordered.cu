// An event makes the default stream wait for the non-blocking one.
// options: LAUNCHTRACE_CHECK=streams
// healthy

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
    cudaEvent_t produced;
    cudaEventCreate(&produced);
    cudaMalloc(&cells, 32 * sizeof(int));
    cudaMalloc(&sum, sizeof(int));
    produce<<<1, 32, 0, stream>>>(cells);
    cudaEventRecord(produced, stream);
    cudaStreamWaitEvent(0, produced);
    consume<<<1, 32>>>(cells, sum);
    cudaDeviceSynchronize();
}
