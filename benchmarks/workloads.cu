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
    STREAMS = 24,
    PIPELINE_STREAMS = 3,
    PIPELINE_BYTES = 16 << 20,
    GRAPH_NODES = 256
};

static int *cells;
static char *on_host, *on_device; // two pieces for each stream of the pipeline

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

// The tracer puts off a written marker behind a kernel that could trigger a dependent.
__global__ void plain_work(long nanoseconds)
{
    for (long start = clock64(); clock64() - start < 2 * nanoseconds;) {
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

static void run_pipeline(long steps, const std::vector<cudaStream_t> &streams)
{
    for (long step = 0; step < steps; step++) {
        cudaStream_t stream = streams[step % PIPELINE_STREAMS];
        long in = step % PIPELINE_STREAMS * 2 * PIPELINE_BYTES, out = in + PIPELINE_BYTES;
        cudaMemcpyAsync(on_device + in, on_host + in, PIPELINE_BYTES, cudaMemcpyDefault, stream);
        plain_work<<<1, 32, 0, stream>>>(300000);
        cudaMemcpyAsync(on_host + out, on_device + out, PIPELINE_BYTES, cudaMemcpyDefault, stream);
    }
}

static bool run(const char *name, long count, const std::vector<cudaStream_t> &streams,
                cudaGraphExec_t graph)
{
    if (!strcmp(name, "empty")) {
        launch_deep({streams[0], count, 0, false});
    } else if (!strcmp(name, "threads")) {
        std::vector<std::thread> threads;
        for (int i = 0; i < THREADS; i++)
            threads.emplace_back([&, i] { launch_deep({streams[i], count / THREADS, 0, false}); });
        for (std::thread &thread : threads)
            thread.join();
    } else if (!strcmp(name, "streams")) {
        for (long round = 0; round < count; round++) {
            for (cudaStream_t stream : streams)
                plain_work<<<1, 32, 0, stream>>>(5000000);
            cudaDeviceSynchronize();
        }
    } else if (!strcmp(name, "pipeline")) {
        run_pipeline(count, streams);
    } else if (!strcmp(name, "10us")) {
        launch_deep({streams[0], count, 10000, false});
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
    cudaMalloc(&on_device, 2 * PIPELINE_STREAMS * PIPELINE_BYTES);
    cudaMallocHost(&on_host, 2 * PIPELINE_STREAMS * PIPELINE_BYTES);
    std::vector<cudaStream_t> streams(STREAMS);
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
