// crowd SEED THREADS CONTEXTS STEPS [fault]: threads race through everything that happens once, in
// one context after another: the first launch, each kernel's loading, and at last a fault. In
// between they share a blocking stream, a non-blocking one and the default stream, and with an even
// seed they also wait for them.
#include <array>
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>
#include <unistd.h>
#include <utility>
#include <vector>

enum {
    KERNELS = 64,
    LATEST_START_US = 3000
};

// A grid of two blocks traps.
template <int VARIANT> __global__ void step(int *cells)
{
    assert(cells);
    bool traps = gridDim.x == 2;
    // The wait lets the streams fill up, so that the fault finds threads waiting for room.
    for (long start = clock64(); traps && clock64() - start < 100'000'000;) {
    }
    if (traps)
        __trap();
    cells[1] = VARIANT;
}

template <int... VARIANT> static auto all_steps(std::integer_sequence<int, VARIANT...>)
{
    return std::array<void (*)(int *), sizeof...(VARIANT)>{step<VARIANT>...};
}

struct Scene {
    int *cells;
    std::array<cudaStream_t, 3> streams;
    long steps;
    bool syncs;
};

static void take_steps(const Scene &scene, unsigned seed, long trapping_step)
{
    static const auto STEPS = all_steps(std::make_integer_sequence<int, KERNELS>());
    std::mt19937 random(seed);
    usleep(random() % 2 ? random() % LATEST_START_US : 0);
    cudaEvent_t event;
    if (cudaEventCreateWithFlags(&event, cudaEventDisableTiming) != cudaSuccess)
        return;
    for (long i = 0; i < scene.steps; i++) {
        cudaStream_t stream = scene.streams[random() % scene.streams.size()];
        STEPS[i % KERNELS]<<<i == trapping_step ? 2 : 1, 1, 0, stream>>>(scene.cells);
        unsigned extra = random() % 20;
        if (extra == 0 && scene.syncs)
            cudaStreamSynchronize(stream);
        if (extra == 1)
            cudaMemsetAsync(scene.cells + 64, 0, 256, stream);
        if (extra == 2)
            cudaMemcpyAsync(scene.cells + 256, scene.cells + 512, 256, cudaMemcpyDeviceToDevice,
                            stream);
        if (extra == 3 && cudaEventRecord(event, stream) == cudaSuccess)
            cudaStreamWaitEvent(scene.streams[random() % scene.streams.size()], event);
    }
}

int main(int count, char **words)
{
    std::mt19937 random(atoi(words[1]));
    int thread_count = atoi(words[2]), contexts = atoi(words[3]);
    for (int context = 1; context <= contexts; context++) {
        cudaDeviceReset();
        Scene scene = {.steps = atol(words[4]), .syncs = atoi(words[1]) % 2 == 0};
        cudaMalloc(&scene.cells, 1 << 20);
        cudaStreamCreate(&scene.streams[1]);
        cudaStreamCreateWithFlags(&scene.streams[2], cudaStreamNonBlocking);
        bool faults = count > 5 && context == contexts;
        std::vector<std::thread> threads;
        for (int i = 0; i < thread_count; i++)
            threads.emplace_back(take_steps, scene, random(), faults && !i ? scene.steps / 8 : -1);
        for (std::thread &thread : threads)
            thread.join();
        puts(cudaGetErrorName(cudaDeviceSynchronize()));
    }
}
