// fault_trial SEED STREAMS THREADS [WORDS]: one launch of many faults. Each launch's id is its
// grid.y, and the culprit's is printed. The words may hold "overlaps", for programmatic dependent
// launches, and "blind", which keeps the tracer from reading the driver's memory.
// needs: sm_90
#include <cassert>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <random>
#include <sys/prctl.h>
#include <sys/syscall.h>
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

enum {
    LAUNCHES_A_THREAD = 150,
    FILLER_ID = 999
};

static int *cells, *pinned;
static std::vector<cudaStream_t> streams;

__global__ void step(int *cells, int fault, long cycles, bool triggers)
{
    if (triggers)
        cudaTriggerProgrammaticLaunchCompletion();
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

static void forbid_reading_memory()
{
    sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EFAULT),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    sock_fprog filter = {sizeof code / sizeof *code, code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        exit(3);
}

/* Its nodes run side by side. */
static void launch_graph(cudaStream_t stream, int id, int nodes, int fault, long cycles)
{
    bool triggers = false;
    void *arguments[] = {&cells, &fault, &cycles, &triggers};
    cudaKernelNodeParams kernel = {(void *)step, dim3(1, id), 1, 0, arguments};
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t executable;
    if (cudaGraphCreate(&graph, 0) != cudaSuccess)
        return;
    for (int i = 0; i < nodes; i++)
        cudaGraphAddKernelNode(&node, graph, nullptr, 0, &kernel);
    if (cudaGraphInstantiate(&executable, graph) == cudaSuccess)
        cudaGraphLaunch(executable, stream);
}

static void launch(std::mt19937 &random, cudaStream_t stream, int id, int fault, bool may_overlap)
{
    long cycles = random() % 4 ? random() % 40000 : 0;
    cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {dim3(1, id), 1, 0, stream, &overlap, 1};
    if (random() % 16 == 0)
        launch_graph(stream, id, 1, fault, cycles);
    else if (may_overlap && random() % 4)
        cudaLaunchKernelEx(&config, step, cells, fault, cycles, true);
    else
        step<<<dim3(1, id), 1, 0, stream>>>(cells, fault, cycles, may_overlap);
}

static void add_other_work(std::mt19937 &random, cudaStream_t stream, cudaEvent_t event)
{
    switch (random() % 40) {
    case 0:
        cudaStreamSynchronize(stream);
        break;
    case 1:
        cudaMemsetAsync(cells + 64, 0, 256, stream);
        break;
    case 2:
        cudaMemcpyAsync(cells + 256, cells + 512, 256, cudaMemcpyDeviceToDevice, stream);
        break;
    case 3:
        cudaMemcpyAsync(cells + 1024, pinned, random() % 2 ? 64 : 1 << 19, cudaMemcpyDefault,
                        stream);
        break;
    case 4:
        cudaMemcpyAsync(pinned, cells + 1024, random() % 2 ? 64 : 1 << 19, cudaMemcpyDefault,
                        stream);
        break;
    case 5:
        launch_graph(stream, FILLER_ID, 3, NONE, 20000);
        break;
    case 6:
        if (cudaEventRecord(event, stream) == cudaSuccess)
            cudaStreamWaitEvent(streams[random() % streams.size()], event);
    }
}

int main(int count, char **words)
{
    std::mt19937 random(atoi(words[1]));
    int stream_count = atoi(words[2]), thread_count = atoi(words[3]);
    const char *extras = count > 4 ? words[4] : "";
    /* The first launches have the least finished work to be checked against. */
    int culprit = 1 + random() % (random() % 8 ? LAUNCHES_A_THREAD * thread_count : 3);
    int fault = 1 + random() % (FAULT_KINDS - 1);
    printf("%d\n", culprit);
    if (strstr(extras, "blind"))
        forbid_reading_memory();

    cudaMalloc(&cells, 1 << 20);
    cudaMallocHost(&pinned, 1 << 20);
    streams.resize(stream_count);
    for (cudaStream_t &stream : streams) {
        unsigned kind = random() % 8;
        if (kind < 2)
            stream = kind ? cudaStreamPerThread : nullptr;
        else
            cudaStreamCreateWithFlags(&stream,
                                      kind < 4 ? cudaStreamDefault : cudaStreamNonBlocking);
    }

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
                launch(own, stream, id, id == culprit ? fault : NONE, strstr(extras, "overlaps"));
                add_other_work(own, stream, event);
            }
        });
    }
    for (std::thread &thread : threads)
        thread.join();
    if (random() % 4)
        cudaDeviceSynchronize();
}
