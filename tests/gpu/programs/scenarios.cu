// scenarios NAME [NUMBER...]: programs that the GPU tests look at in detail.
// build: -lcuda -ldl
// needs: sm_90
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <dlfcn.h>
#include <launchtrace.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define CHECK(call)                                                                                \
    if (int error = (call)) {                                                                      \
        printf("line %d: error %d\n", __LINE__, error);                                            \
        exit(3);                                                                                   \
    }

static int *cells;
static long numbers[2];
static int *const WILD = (int *)(1L << 46);

__device__ long nanoseconds()
{
    long now;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now));
    return now;
}

__global__ void add(int *target, int amount)
{
    atomicAdd(target, amount);
}

__global__ void store(int *target, int amount)
{
    *target = amount;
}

__global__ void spin(long duration, int *target)
{
    for (long start = nanoseconds(); nanoseconds() - start < duration;) {
    }
    atomicAdd(target, 1);
}

__global__ void say(int lines)
{
    for (int i = 0; i < lines; i++)
        printf("%d\n", i);
}

/* Sees its dependent's flag only if the two really overlap. */
__global__ void primary(volatile int *flags)
{
    cudaTriggerProgrammaticLaunchCompletion();
    for (long start = nanoseconds(); !flags[0] && nanoseconds() - start < 500000000;) {
    }
    flags[1] = flags[0];
}

__global__ void dependent(volatile int *flags)
{
    flags[0] = 1;
}

static int cell(int index)
{
    int value = -1;
    CHECK(cudaMemcpy(&value, cells + index, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

static cudaStream_t new_stream()
{
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static void launch_overlapping(cudaStream_t stream, int *flags)
{
    cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {1, 1, 0, stream, &overlap, 1};
    cudaLaunchKernelEx(&config, dependent, flags);
}

static void forms()
{
    int one = 1;
    void *in[] = {&cells, &one};
    CUfunction function;
    CHECK(cudaGetFuncBySymbol(&function, (void *)add));
    add<<<1, 1>>>(cells, 1);
    CHECK(cudaLaunchKernel(add, 2, 1, in, 16));
    CHECK(cudaLaunchCooperativeKernel(add, 3, 1, in));
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t config = {4, 1, 0, cudaStreamPerThread, &cluster, 1};
    CHECK(cudaLaunchKernelEx(&config, add, cells, 1));
    CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    CHECK(cuLaunchKernel(function, 5, 1, 1, 1, 1, 1, 0, 0, in, 0));
    CHECK(cuLaunchCooperativeKernel(function, 6, 1, 1, 1, 1, 1, 0, 0, in));
    cudaEvent_t event;
    CHECK(cudaEventCreate(&event));
    CHECK(cudaEventRecord(event));
    CUlaunchConfig driver_config = {7, 1, 1, 1, 1, 1};
    CHECK(cuLaunchKernelEx(&driver_config, function, in, 0));
    CHECK(cudaEventSynchronize(event));
    printf("%d\n", cell(0));
    say<<<8, 1>>>(1);
    CHECK(cudaDeviceReset());
    say<<<9, 1>>>(1);
    CHECK(cudaDeviceSynchronize());
}

__global__ void __cluster_dims__(2, 1, 1) paired()
{
}

static void compiled_cluster()
{
    paired<<<4, 1>>>();
}

static void overlap()
{
    cudaStream_t stream = new_stream();
    cudaFuncAttributes loads_it;
    cudaFuncGetAttributes(&loads_it, dependent);
    for (int pair = 0; pair < 3; pair++) {
        primary<<<1, 1, 0, stream>>>(cells + 2 * pair);
        launch_overlapping(stream, cells + 2 * pair);
    }
    CHECK(cudaDeviceSynchronize());
    printf("%d %d %d\n", cell(1), cell(3), cell(5));
}

static void overlap_fault()
{
    cudaStream_t stream = new_stream();
    add<<<1, 1, 0, stream>>>(cells + 9, 1);
    primary<<<1, 1, 0, stream>>>(cells);
    launch_overlapping(stream, WILD);
    add<<<1, 1, 0, stream>>>(cells + 9, 1);
    cudaDeviceSynchronize();
}

/* The copy's source is unmapped while the copy waits its turn. */
static void copy_fault()
{
    CUmemAllocationProp where = {CU_MEM_ALLOCATION_TYPE_PINNED};
    where.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemAccessDesc access = {where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory;
    CUdeviceptr address;
    size_t size = 2 << 20;
    CHECK(cuMemCreate(&memory, size, &where, 0));
    CHECK(cuMemAddressReserve(&address, size, 0, 0, 0));
    CHECK(cuMemMap(address, size, 0, memory, 0));
    CHECK(cuMemSetAccess(address, size, &access, 1));
    cudaStream_t stream = new_stream();
    add<<<1, 1, 0, stream>>>(cells, 1);
    spin<<<1, 1, 0, stream>>>(300000000, cells);
    CHECK(cudaMemsetAsync((void *)address, 0, 1 << 20, stream));
    add<<<1, 1, 0, stream>>>(cells, 1);
    CHECK(cuMemUnmap(address, size));
    printf("%d\n", cudaDeviceSynchronize());
}

static void two_suspects()
{
    cudaStream_t first = new_stream(), second = new_stream();
    add<<<1, 1>>>(cells, 0);
    CHECK(cudaDeviceSynchronize());
    spin<<<1, 1, 0, first>>>(1000000000, cells);
    add<<<1, 1, 0, second>>>(numbers[0] ? nullptr : WILD, 1);
    cudaDeviceSynchronize();
}

static void two_contexts()
{
    CUcontext other;
    say<<<1, 1>>>(3);
    CHECK(cudaDeviceSynchronize());
#if CUDA_VERSION >= 13000
    CHECK(cuCtxCreate(&other, nullptr, 0, 0));
#else
    CHECK(cuCtxCreate(&other, 0, 0));
#endif
    say<<<1, 1>>>(5);
    CHECK(cudaDeviceSynchronize());
    add<<<1, 1>>>(WILD, 1);
    usleep(200000);
    CHECK(cuCtxPopCurrent(&other));
    cudaDeviceSynchronize();
}

static cudaGraph_t capture(cudaStream_t stream, int amount, int *middle)
{
    cudaGraph_t graph;
    cudaEvent_t forked, joined;
    cudaStream_t side = new_stream();
    CHECK(cudaEventCreate(&forked) || cudaEventCreate(&joined));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    add<<<1, 1, 0, stream>>>(cells, amount);
    CHECK(cudaEventRecord(forked, stream) || cudaStreamWaitEvent(side, forked));
    CHECK(cudaMemsetAsync(cells + 8, 0, 4, side));
    CHECK(cudaEventRecord(joined, side) || cudaStreamWaitEvent(stream, joined));
    add<<<2, 1, 0, stream>>>(middle, amount); // the middle node
    add<<<3, 1, 0, stream>>>(cells, amount);
    CHECK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

/* Through a clone, a child graph and both kinds of update. With a number, the third replay faults.
 */
static void graphs()
{
    cudaStream_t stream = new_stream();
    cudaGraph_t clone, parent;
    cudaGraphExec_t plain, nested;
    cudaGraphNode_t child, last;
    CHECK(cudaGraphClone(&clone, capture(stream, 1, cells)));
    CHECK(cudaGraphInstantiate(&plain, clone));
    size_t nodes = 0;
    CHECK(cudaGraphGetNodes(clone, nullptr, &nodes));
    CHECK(cudaGraphLaunch(plain, stream));
    cudaGraphExecUpdateResultInfo info;
    CHECK(cudaGraphExecUpdate(plain, capture(stream, 10, cells), &info));
    CHECK(cudaGraphLaunch(plain, stream));
    CHECK(cudaGraphExecUpdate(plain, capture(stream, 100, numbers[0] == 1 ? WILD : cells), &info));
    cudaGraphLaunch(plain, stream);
    if (cudaStreamSynchronize(stream))
        return;

    int amount = 1000;
    void *in[] = {&cells, &amount};
    cudaKernelNodeParams launch = {(void *)add, 4, 1, 0, in};
    CHECK(cudaGraphCreate(&parent, 0));
    CHECK(cudaGraphAddChildGraphNode(&child, parent, nullptr, 0,
                                     capture(stream, 0, numbers[0] == 2 ? WILD : cells)));
    CHECK(cudaGraphAddKernelNode(&last, parent, &child, 1, &launch));
    CHECK(cudaGraphInstantiate(&nested, parent));
    launch.gridDim = 5;
    CHECK(cudaGraphExecKernelNodeSetParams(nested, last, &launch));
    cudaGraphLaunch(nested, stream);
    if (cudaStreamSynchronize(stream) == cudaSuccess)
        printf("%zu %d\n", nodes, cell(0));
}

static void graph_that_allocates()
{
    cudaStream_t stream = new_stream();
    cudaGraph_t graph;
    cudaGraphExec_t replayable;
    int *scratch;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaMallocAsync(&scratch, 64, stream));
    add<<<1, 1, 0, stream>>>(scratch, 1);
    add<<<2, 1, 0, stream>>>(WILD, 1);
    CHECK(cudaFreeAsync(scratch, stream));
    CHECK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&replayable, graph));
    cudaGraphLaunch(replayable, stream);
    cudaDeviceSynchronize();
}

/* THREADS launch COUNT each, while another thread captures. */
static void crowd()
{
    std::atomic<bool> done{false};
    add<<<1, 1>>>(cells, 0);
    std::thread capturer([&] {
        cudaStream_t stream = new_stream();
        for (; !done; usleep(2000)) {
            cudaGraph_t graph;
            CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
            add<<<1, 1, 0, stream>>>(cells, 1);
            usleep(200);
            CHECK(cudaStreamEndCapture(stream, &graph) || cudaGraphDestroy(graph));
        }
    });
    std::vector<std::thread> threads;
    for (int i = 0; i < numbers[0]; i++)
        threads.emplace_back([] {
            cudaStream_t stream = new_stream();
            for (long launch = 0; launch < numbers[1]; launch++)
                add<<<1, 1, 0, stream>>>(cells, 1);
        });
    for (std::thread &thread : threads)
        thread.join();
    done = true;
    capturer.join();
    CHECK(cudaDeviceSynchronize());
    printf("%d\n", cell(0));
}

static void short_lives()
{
    for (int i = 0; i < 3000; i++)
        std::thread([] {
            cudaStream_t stream = new_stream();
            cudaEvent_t event;
            add<<<1, 1, 0, stream>>>(cells, 1);
            add<<<1, 1, 0, cudaStreamPerThread>>>(cells, 1);
            CHECK(cudaEventCreate(&event) || cudaEventRecord(event, stream));
            CHECK(cudaEventDestroy(event) || cudaStreamDestroy(stream));
        }).join();
    CHECK(cudaDeviceSynchronize());
    printf("%d\n", cell(0));
}

/* COUNT launches of MILLISECONDS each. */
static void busy()
{
    for (long i = 0; i < numbers[0]; i++)
        spin<<<1, 1>>>(numbers[1] * 1000000, cells); // the spinning launch
    puts("launched");
    fflush(stdout);
    CHECK(cudaDeviceSynchronize());
}

static void fault_then_sleep()
{
    add<<<1, 1>>>(WILD, 1);
    sleep(2);
}

static void running_at_exit()
{
    spin<<<1, 1>>>(3000000000, cells);
}

/* Through the driver, since the runtime itself crashes when it is used during its teardown. */
static void exit_while_launching()
{
    static CUfunction function;
    CHECK(cudaGetFuncBySymbol(&function, (void *)add));
    for (int i = 0; i < 4; i++)
        std::thread([] {
            int one = 1;
            void *in[] = {&cells, &one};
            for (cudaStream_t stream = new_stream();
                 !cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, in, 0);) {
            }
        }).detach();
    usleep(200000);
    puts("leaving");
}

static void fork_while_launching()
{
    std::atomic<bool> done{false};
    std::thread launcher([&] {
        while (!done)
            add<<<1, 1>>>(cells, 1);
    });
    int failures = 0;
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(dlopen("libm.so.6", RTLD_NOW) && dlopen("libanl.so.1", RTLD_NOW) ? 0 : 1);
        int status;
        failures += waitpid(child, &status, 0) != child || status != 0 || system("true") != 0;
    }
    done = true;
    launcher.join();
    CHECK(cudaDeviceSynchronize());
    printf("%d\n", failures);
}

static void launch_in_exit_handlers()
{
    static struct Late {
        ~Late()
        {
            say<<<1, 1>>>(1);
            cudaDeviceSynchronize();
        }
    } late;
    atexit([] { spin<<<1, 1>>>(100000000, cells); });
    add<<<1, 1>>>(cells, 1);
}

/* Faults in the rank that NUMBER names. */
static void ranked()
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    for (int i = 0; i < 5; i++)
        add<<<1, 1>>>(i == 2 && atoi(rank) == numbers[0] ? WILD : cells, 1); // the ranked launch
    cudaDeviceSynchronize();
}

static void one_of_many()
{
    for (int launch = 1; launch <= 10000; launch++)
        store<<<64, 256>>>(launch == 5000 ? WILD : cells, 1);
    cudaDeviceSynchronize();
}

static void labelled()
{
    launchtrace_label("healthy");
    add<<<1, 1>>>(cells, 1);
    launchtrace_wait();
    printf("%ld\n", launchtrace_finding_count());
    launchtrace_label("faulty");
    add<<<1, 1>>>(WILD, 1);
    launchtrace_label("innocent");
    launchtrace_wait();
    printf("%ld %d\n", launchtrace_finding_count(), cudaGetLastError());
}

static void error_stays_pending()
{
    add<<<1, 2048>>>(cells, 1);
    add<<<1, 1>>>(cells, 1);
    cudaError_t synced = cudaDeviceSynchronize(), first = cudaGetLastError();
    printf("%d %d %d\n", synced, first, cudaGetLastError());
}

static void outgrows_the_limit()
{
    launchtrace_label("early");
    add<<<1, 2048>>>(cells, 1);
    cudaGetLastError();
    say<<<1, 1>>>(3);
    for (int i = 0; i < 17000; i++)
        add<<<1, 1>>>(cells, 1);
    add<<<1, 1>>>(WILD, 1);
    cudaDeviceSynchronize();
}

static void chatter()
{
    CHECK(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 512 * 1024));
    say<<<numbers[0], 32>>>(numbers[1]);
    CHECK(cudaDeviceSynchronize());
}

int main(int count, char **words)
{
#define SCENARIO(name)                                                                             \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*run)();
    } SCENARIOS[] = {
        SCENARIO(forms),
        SCENARIO(compiled_cluster),
        SCENARIO(overlap),
        SCENARIO(overlap_fault),
        SCENARIO(copy_fault),
        SCENARIO(two_suspects),
        SCENARIO(two_contexts),
        SCENARIO(graphs),
        SCENARIO(graph_that_allocates),
        SCENARIO(crowd),
        SCENARIO(short_lives),
        SCENARIO(busy),
        SCENARIO(fault_then_sleep),
        SCENARIO(running_at_exit),
        SCENARIO(exit_while_launching),
        SCENARIO(fork_while_launching),
        SCENARIO(launch_in_exit_handlers),
        SCENARIO(ranked),
        SCENARIO(one_of_many),
        SCENARIO(labelled),
        SCENARIO(error_stays_pending),
        SCENARIO(chatter),
        SCENARIO(outgrows_the_limit),
    };
    for (int i = 2; i < count && i < 4; i++)
        numbers[i - 2] = atol(words[i]);
    CHECK(cudaMalloc(&cells, 1 << 20));
    CHECK(cudaMemset(cells, 0, 1 << 20));
    CHECK(cudaDeviceSynchronize());
    for (const auto &scenario : SCENARIOS) {
        if (count > 1 && strcmp(scenario.name, words[1]) == 0) {
            scenario.run();
            return 0;
        }
    }
    return 2;
}
