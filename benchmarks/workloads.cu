// Reads a workload's name and size a line, runs it, and prints the seconds it took and the
// process's peak memory in KiB. Launches alternate four kernels, 30 frames deep.
// needs: sm_90
#include <chrono>
#include <cstdio>
#include <cstring>
#include <sys/resource.h>
#include <thread>
#include <vector>

enum {
    DEPTH = 22,
    THREADS = 8,
    GRAPH_NODES = 256
};

static int *cells;

template <int VARIANT> __global__ void work(int *target, long nanoseconds, bool overlaps)
{
    if (overlaps) {
        cudaTriggerProgrammaticLaunchCompletion();
        cudaGridDependencySynchronize();
    }
    if (nanoseconds < 0)
        *target = VARIANT;
    // The global timer is too coarse, so this counts cycles at about 2 GHz.
    for (long start = clock64(); nanoseconds && clock64() - start < 2 * nanoseconds;) {
    }
}

struct Batch {
    cudaStream_t stream;
    long launches, nanoseconds;
    bool overlaps;
};

template <int VARIANT> __attribute__((noinline)) static void launch(const Batch &batch)
{
    cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {1, 32, 0, batch.stream, &overlap, 1};
    if (batch.overlaps)
        cudaLaunchKernelEx(&config, work<VARIANT>, cells, batch.nanoseconds, true);
    else
        work<VARIANT><<<1, 32, 0, batch.stream>>>(cells, batch.nanoseconds, false);
}

__attribute__((noinline)) static void launch_deep(const Batch &batch, int depth = DEPTH)
{
    if (depth) {
        launch_deep(batch, depth - 1);
        asm volatile("");
        return;
    }
    for (long i = 0; i < batch.launches; i += 4) {
        launch<0>(batch);
        launch<1>(batch);
        launch<2>(batch);
        launch<3>(batch);
    }
}

static bool run(const char *name, long count, const std::vector<cudaStream_t> &streams,
                cudaGraphExec_t graph)
{
    if (!strcmp(name, "empty")) {
        launch_deep({streams[0], count, 0, false});
    } else if (!strcmp(name, "threads")) {
        std::vector<std::thread> threads;
        for (cudaStream_t stream : streams)
            threads.emplace_back([=] { launch_deep({stream, count / THREADS, 0, false}); });
        for (std::thread &thread : threads)
            thread.join();
    } else if (!strcmp(name, "100us")) {
        launch_deep({streams[0], count, 100000, false});
    } else if (!strcmp(name, "overlapping")) {
        launch_deep({streams[0], count, 0, true});
    } else if (!strcmp(name, "graph")) {
        for (long i = 0; i < count; i++)
            cudaGraphLaunch(graph, streams[0]);
    } else {
        return false;
    }
    return cudaDeviceSynchronize() == cudaSuccess && cudaGetLastError() == cudaSuccess;
}

int main()
{
    cudaMalloc(&cells, sizeof *cells);
    std::vector<cudaStream_t> streams(THREADS);
    for (cudaStream_t &stream : streams)
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaGraph_t captured;
    cudaGraphExec_t graph;
    cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal);
    launch_deep({streams[0], GRAPH_NODES, 10000, false});
    cudaStreamEndCapture(streams[0], &captured);
    cudaGraphInstantiate(&graph, captured);

    char name[32];
    for (long count; scanf("%31s %ld", name, &count) == 2; fflush(stdout)) {
        auto start = std::chrono::steady_clock::now();
        if (!run(name, count, streams, graph))
            return 1;
        std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
        rusage usage;
        getrusage(RUSAGE_SELF, &usage);
        printf("result %.9f %ld\n", taken.count(), usage.ru_maxrss);
    }
}
