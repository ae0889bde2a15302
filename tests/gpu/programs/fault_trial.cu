// fault_trial SEED STREAMS THREADS: one launch of many faults. Each launch's id is its grid.y, and
// the culprit's is printed.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

enum Fault {
    NONE,
    WILD_STORE,
    WILD_LOAD,
    MISALIGNED,
    TRAP,
    ASSERT,
    FAULT_KINDS
};

__global__ void step(int *cells, int fault, long cycles)
{
    if (blockIdx.y)
        return;
    for (long start = clock64(); clock64() - start < cycles;) {
    }
    volatile int *wild = cells + (1L << 38);
    if (fault == WILD_STORE)
        *wild = 1;
    if (fault == WILD_LOAD)
        cells[0] = *wild;
    if (fault == MISALIGNED)
        *(volatile int *)((char *)cells + fault - 1) = 1;
    if (fault == TRAP)
        __trap();
    assert(fault != ASSERT);
    cells[1] = 1;
}

int main(int, char **words)
{
    enum {
        LAUNCHES_A_THREAD = 150
    };
    std::mt19937 random(atoi(words[1]));
    int stream_count = atoi(words[2]), thread_count = atoi(words[3]);
    int culprit = 1 + random() % (LAUNCHES_A_THREAD * thread_count);
    int fault = 1 + random() % (FAULT_KINDS - 1);
    printf("%d\n", culprit);

    int *cells;
    cudaMalloc(&cells, 1 << 20);
    std::vector<cudaStream_t> streams(stream_count);
    for (cudaStream_t &stream : streams)
        if (unsigned kind = random() % 3)
            cudaStreamCreateWithFlags(&stream,
                                      kind == 1 ? cudaStreamDefault : cudaStreamNonBlocking);

    std::vector<std::thread> threads;
    for (int index = 0; index < thread_count; index++) {
        threads.emplace_back([&, index, seed = random()] {
            std::mt19937 own(seed);
            cudaEvent_t event;
            if (cudaEventCreateWithFlags(&event, cudaEventDisableTiming) != cudaSuccess)
                return;
            for (int id = index * LAUNCHES_A_THREAD + 1; id <= (index + 1) * LAUNCHES_A_THREAD;
                 id++) {
                cudaStream_t stream = streams[own() % stream_count];
                step<<<dim3(1, id), 1, 0, stream>>>(cells, id == culprit ? fault : NONE,
                                                    own() % 40000);
                unsigned extra = own() % 40;
                if (extra == 0)
                    cudaStreamSynchronize(stream);
                if (extra == 1)
                    cudaMemsetAsync(cells + 64, 0, 256, stream);
                if (extra == 2)
                    cudaMemcpyAsync(cells + 256, cells + 512, 256, cudaMemcpyDeviceToDevice,
                                    stream);
                if (extra == 3 && cudaEventRecord(event, stream) == cudaSuccess)
                    cudaStreamWaitEvent(streams[own() % stream_count], event);
            }
        });
    }
    for (std::thread &thread : threads)
        thread.join();
    if (random() % 4)
        cudaDeviceSynchronize();
}
