// What each way of showing progress adds to a launch, without any tracer.
// build: -lcuda
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cuda.h>
#include <functional>
#include <vector>

__global__ void work(long cycles)
{
    for (long start = clock64(); cycles && clock64() - start < cycles;) {
    }
}

__global__ void mark(volatile unsigned *slot, unsigned value)
{
    *slot = value;
}

static double microseconds_a_launch(cudaStream_t stream, long cycles,
                                    const std::function<void(unsigned)> &marker)
{
    enum {
        LAUNCHES = 3000
    };
    auto start = std::chrono::steady_clock::now();
    for (unsigned i = 0; i < LAUNCHES; i++) {
        work<<<1, 32, 0, stream>>>(cycles);
        marker(i);
    }
    cudaStreamSynchronize(stream);
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
               .count() /
           LAUNCHES;
}

int main()
{
    cudaStream_t stream;
    cudaEvent_t event;
    unsigned *host, *device;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    cudaMallocHost(&host, 8);
    cudaMalloc(&device, 8);
    auto batch = [&](unsigned value) {
        CUstreamBatchMemOpParams write = {};
        write.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, (CUdeviceptr)host, {value}};
        cuStreamBatchMemOp(stream, 1, &write, 0);
    };
    const std::vector<std::pair<const char *, std::function<void(unsigned)>>> ways = {
        {"none", [](unsigned) {}},
        {"cuStreamWriteValue32 to the host",
         [&](unsigned i) { cuStreamWriteValue32(stream, (CUdeviceptr)host, i, 0); }},
        {"cuStreamWriteValue64 to the host",
         [&](unsigned i) { cuStreamWriteValue64(stream, (CUdeviceptr)host, i, 0); }},
        {"cuStreamBatchMemOp to the host", batch},
        {"cuMemsetD32Async to the host",
         [&](unsigned i) { cuMemsetD32Async((CUdeviceptr)host, i, 1, stream); }},
        {"a one-thread kernel", [&](unsigned i) { mark<<<1, 1, 0, stream>>>(host, i); }},
        {"cuStreamWriteValue32 to the device",
         [&](unsigned i) { cuStreamWriteValue32(stream, (CUdeviceptr)device, i, 0); }},
        {"cuEventRecord", [&](unsigned) { cuEventRecord(event, stream); }},
    };
    puts("| marker | us a launch, empty kernels | 10 us kernels |\n| --- | --- | --- |");
    for (const auto &[name, marker] : ways) {
        printf("| %s |", name);
        for (long cycles : {0, 20000}) {
            double times[3];
            for (double &time : times)
                time = microseconds_a_launch(stream, cycles, marker);
            std::sort(times, times + 3);
            printf(" %.2f |", times[1]);
        }
        puts("");
    }
    return cudaGetLastError();
}
