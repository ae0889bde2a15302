/* growth WORKLOAD COUNT: work whose cost must follow its size. It runs on the simulated GPU and on
 * a real one, and prints the workload's figure, then its peak memory and the growth of that, in
 * KiB. */
#include "kit.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum {
    LARGE_GRAPH = 300,
    SMALL_GRAPH = 50,
    WARM_UP = 10,
    LAUNCHES_IN_A_SAMPLE = 100,
    LAUNCHES_IN_A_THREAD = 20000
};

static CUstream stream;
static struct launch empty;
static long warm_kib;

static double read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

static long times_asleep(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static long peak_kib(void)
{
    char line[256];
    long kib = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", strlen("VmHWM:")) == 0)
            kib = strtol(line + strlen("VmHWM:"), NULL, 10);
    if (status)
        fclose(status);
    return kib;
}

static void note_round(long round)
{
    if (round == WARM_UP)
        warm_kib = peak_kib();
}

__attribute__((noinline)) static void launch_empty(CUstream on, unsigned block)
{
    cuLaunchKernel(here->innocent, 1, 1, 1, block, 1, 1, 0, on, empty.parameters, NULL);
    __asm__ volatile("");
}

/* Each launch has a stack of its own. */
// NOLINTNEXTLINE(misc-no-recursion)
__attribute__((noinline)) static void branch(long count, unsigned block)
{
    if (count == 1) {
        launch_empty(stream, block);
    } else {
        branch(count / 2, block);
        __asm__ volatile("");
        branch(count - count / 2, block);
    }
    __asm__ volatile("");
}

static double stacks(long count)
{
    branch(count, 1);
    return 0;
}

static double findings(long count)
{
    branch(count, 2048);
    return 0;
}

static double slowest_of(long count)
{
    double slowest = 0;
    for (long i = 0; i < count; i++) {
        double start = now();
        launch_empty(stream, 1);
        double took = now() - start;
        slowest = took > slowest ? took : slowest;
    }
    return slowest;
}

/* The seconds of the slowest launch, once its line has been logged. It also prints the longest
 * wait, which leaves out time for which the system took the core away. A thread that waits for a
 * lock or a disk sleeps. If it never slept, the tracer took no more than its processor time. */
static double slowest_launch(long count)
{
    double slowest = 0, longest_wait = 0;
    slowest_of(WARM_UP);
    for (long done = 0; done < count; done += LAUNCHES_IN_A_SAMPLE) {
        long sleeps = times_asleep();
        double start = read_clock(CLOCK_THREAD_CPUTIME_ID);
        double took = slowest_of(LAUNCHES_IN_A_SAMPLE);
        double worked = read_clock(CLOCK_THREAD_CPUTIME_ID) - start;
        double wait = times_asleep() == sleeps && worked < took ? worked : took;
        slowest = took > slowest ? took : slowest;
        longest_wait = wait > longest_wait ? wait : longest_wait;
    }
    printf("%f\n", longest_wait);
    return slowest;
}

static CUgraph chain(CUgraphNode *nodes, int count)
{
    CUgraph graph = new_graph();
    for (int i = 0; i < count; i++)
        TRY(cuGraphAddKernelNode(&nodes[i], graph, i ? &nodes[i - 1] : NULL, i > 0, &empty.node));
    return graph;
}

static double graph_versions(long count)
{
    CUgraphNode nodes[LARGE_GRAPH];
    CUgraphExec executable = instantiate(chain(nodes, LARGE_GRAPH));
    for (long i = 0; i < count; i++) {
        empty.node.gridDimX = (unsigned)i + 2;
        TRY(cuGraphExecKernelNodeSetParams(executable, nodes[i % LARGE_GRAPH], &empty.node));
        TRY(cuGraphLaunch(executable, stream));
        TRY(cuStreamSynchronize(stream));
        note_round(i);
    }
    return 0;
}

static double short_lived_graphs(long count)
{
    for (long i = 0; i < count; i++) {
        CUgraphNode nodes[SMALL_GRAPH];
        CUgraph graph = chain(nodes, SMALL_GRAPH);
        CUgraphExec executable = instantiate(graph);
        TRY(cuGraphLaunch(executable, stream));
        TRY(cuStreamSynchronize(stream));
        TRY(cuGraphExecDestroy(executable));
        TRY(cuGraphDestroy(graph));
        note_round(i);
    }
    return 0;
}

static double short_lived_streams(long count)
{
    for (long i = 0; i < count; i++) {
        CUstream own = new_stream(CU_STREAM_NON_BLOCKING);
        launch_empty(own, 1);
        TRY(cuStreamSynchronize(own));
        TRY(cuStreamDestroy(own));
        note_round(i);
    }
    return 0;
}

static void *launch_and_end(void *place)
{
    go_to(place);
    for (int i = 0; i < LAUNCHES_IN_A_THREAD; i++)
        launch_empty(stream, 1);
    TRY(cuStreamSynchronize(stream));
    return NULL;
}

static double short_lived_threads(long launches)
{
    for (long i = 0; i < launches / LAUNCHES_IN_A_THREAD; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, launch_and_end, (void *)here);
        pthread_join(thread, NULL);
        note_round(i);
    }
    return 0;
}

/* The seconds that it takes to sync each, after a launch on each. */
static double many_streams(long count)
{
    CUstream *streams = calloc((size_t)count, sizeof(CUstream));
    for (long i = 0; i < count; i++)
        streams[i] = new_stream(CU_STREAM_NON_BLOCKING);
    for (long i = 0; i < count; i++)
        launch_empty(streams[i], 1);
    double start = now();
    for (long i = 0; i < count; i++)
        TRY(cuStreamSynchronize(streams[i]));
    double seconds = now() - start;
    free((void *)streams);
    return seconds;
}

static const struct {
    const char *name;
    double (*run)(long count);
} WORKLOADS[] = {
    {"stacks", stacks},
    {"findings", findings},
    {"slowest_launch", slowest_launch},
    {"graph_versions", graph_versions},
    {"short_lived_graphs", short_lived_graphs},
    {"short_lived_streams", short_lived_streams},
    {"short_lived_threads", short_lived_threads},
    {"many_streams", many_streams},
};

int main(int count, char **words)
{
    for (size_t i = 0; count == 3 && i < sizeof WORKLOADS / sizeof WORKLOADS[0]; i++) {
        if (strcmp(WORKLOADS[i].name, words[1]) != 0)
            continue;
        static struct place place;
        place = primary_place(0);
        go_to(&place);
        stream = new_stream(CU_STREAM_NON_BLOCKING);
        describe_launch(&empty, false, 0);
        double figure = WORKLOADS[i].run(strtol(words[2], NULL, 10));
        TRY(cuCtxSynchronize());
        printf("%f %ld %ld\n", figure, peak_kib(), peak_kib() - warm_kib);
        return 0;
    }
    return 2;
}
