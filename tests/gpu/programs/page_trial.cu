// page_trial SEED: one access to memory that is not there. Prints its kind, address and place.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>

enum Kind {
    READ,
    WRITE,
    ATOMIC,
    KINDS
};

__global__ void touch(char *base, long offset, Kind kind, unsigned block, int *sink)
{
    int *cell = blockIdx.x == block ? (int *)(base + offset) : sink;
    if (kind == READ)
        *sink = *(volatile int *)cell;
    else if (kind == WRITE)
        *(volatile int *)cell = 1;
    else
        *sink = atomicAdd(cell, 1);
}

__global__ void keep_busy(int *cell)
{
    for (int i = 0; i < 20000; i++)
        atomicAdd(cell, 1);
}

struct Target {
    const char *place;
    char *base;
    long offset;
};

static Target choose_target(unsigned seed, std::mt19937_64 &random)
{
    const long size = 16 << 20, within = random() % size & ~3L;
    char *buffer;
    cudaMalloc(&buffer, size);
    switch (seed / KINDS % 7) {
    case 0:
        return {"null", nullptr, within};
    case 1:
        cudaFree(buffer);
        return {"freed", buffer, within};
    case 2:
        return {"host", (char *)malloc(size), within};
    case 3:
        return {"above", buffer, (1L << 38) + long(random() % (1L << 38) & ~3L)};
    case 4:
        return {"below", buffer, -(1L << 40) - long(random() % (1L << 44) & ~3L)};
    case 5:
        return {"below-null", nullptr, -4 - within};
    default:
        return {"wild", nullptr, long(random() & ~3UL)};
    }
}

int main(int, char **words)
{
    unsigned seed = atoi(words[1]);
    std::mt19937_64 random(seed);
    Kind kind = Kind(seed % KINDS);
    unsigned blocks = random() % 2 ? 1 : 1 + random() % 5000, block = random() % blocks;
    bool is_in_graph = random() % 4 == 0;
    int *sink;
    cudaMalloc(&sink, 2 * sizeof *sink);
    cudaStream_t streams[4];
    for (cudaStream_t &stream : streams) {
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
        touch<<<1, 1, 0, stream>>>((char *)sink, 0, kind, 0, sink);
        keep_busy<<<1, 1, 0, stream>>>(sink + 1);
    }
    Target target = choose_target(seed, random);
    const char *names[] = {"read", "write", "atomic"};
    printf("%s %#lx %s\n", names[kind], (uintptr_t)target.base + target.offset, target.place);
    for (unsigned busy = random() % 4; busy; busy--)
        keep_busy<<<1, 32, 0, streams[busy]>>>(sink + 1);

    cudaGraph_t graph;
    cudaGraphExec_t replay;
    if (is_in_graph)
        cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal);
    touch<<<blocks, 32, 0, streams[0]>>>(target.base, target.offset, kind, block, sink);
    if (is_in_graph) {
        cudaStreamEndCapture(streams[0], &graph);
        cudaGraphInstantiate(&replay, graph);
        cudaGraphLaunch(replay, streams[0]);
    }
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
