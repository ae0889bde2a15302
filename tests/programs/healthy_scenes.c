#include "scene.h"

#include <stdlib.h>

static _Atomic int step;

static void end_capture(void)
{
    CUgraph graph = NULL;
    TRY(cuStreamEndCapture(a, &graph));
    printf("%zu nodes\n", graph ? count_nodes(graph) : 0);
}

static void capture_meanwhile(void)
{
    CUgraph graph;
    TRY(cuStreamBeginCapture(b, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    INNOCENT(b, 0);
    for (step = 1; step < 2;)
        usleep(MS);
    TRY(cuStreamEndCapture(b, &graph));
}

SCENE(capture_ends)
{
    TRY(cuStreamBeginCapture(a, CU_STREAM_CAPTURE_MODE_RELAXED));
    INNOCENT(a, 0);
    if (WORD_IS("in-another-thread"))
        pthread_join(in_thread(end_capture), NULL);
    else if (WORD_IS("with-its-stream"))
        TRY(cuStreamDestroy(a));
    pthread_t thread = in_thread(capture_meanwhile);
    while (step < 1)
        usleep(MS);
    INNOCENT(c, 0);
    step = 2;
    pthread_join(thread, NULL);
    if (WORD_IS("later"))
        end_capture();
}

SCENE(launches_after_capture)
{
    TRY(cuStreamBeginCapture(a, CU_STREAM_CAPTURE_MODE_RELAXED));
    if (WORD_IS("with-its-stream"))
        TRY(cuStreamDestroy(a));
    else
        end_capture();
    for (int i = 0; i < 3; i++)
        INNOCENT(b, 0);
}

SCENE(capture_ends_by_reset)
{
    INNOCENT(b, 20 * MS);
    TRY(cuStreamBeginCapture(a, CU_STREAM_CAPTURE_MODE_RELAXED));
    INNOCENT(a, 0);
    TRY(cuDevicePrimaryCtxReset(0));
    CUcontext context;
    CUdeviceptr memory;
    TRY(cuDevicePrimaryCtxRetain(&context, 0));
    struct place again = {context};
    go_to(&again);
    TRY(cuModuleLoadData(
        &again.module,
        ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry idle() { ret; }"));
    TRY(cuModuleGetFunction(&again.innocent, again.module, "idle"));
    TRY(cuMemAlloc(&memory, 4));
    TRY(cuLaunchKernel(again.innocent, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    exit(0);
}

/* The word names the call that begins it. */
SCENE(later_capture)
{
    call_standin(word, a);
    INNOCENT(a, 0);
    INNOCENT(a, 0);
    if (WORD_IS("standin_begin_cig"))
        call_standin("standin_end_cig", a);
    else
        end_capture();
    INNOCENT(a, 0);
}

SCENE(prefetch)
{
    CUdeviceptr managed;
    TRY(cuMemAllocManaged(&managed, 4096, CU_MEM_ATTACH_GLOBAL));
    TRY(cuMemPrefetchAsync(managed, 4096, (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE}, 0, a));
    INNOCENT(a, 0);
}

SCENE(operations)
{
    CUevent shared;
    TRY(cuCtxSetLimit(CU_LIMIT_PRINTF_FIFO_SIZE, 1 << 20));
    TRY(cuEventCreate(&shared, CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS));
    TRY(cuIpcGetEventHandle(&(CUipcEventHandle){0}, shared));
    INNOCENT(a, 10 * MS);
    TRY(cuEventRecord(shared, a));
    TRY(cuStreamWaitEvent(b, shared, 0));
    INNOCENT(b, 0);
    TRY(cuStreamSynchronize(b));
    TRY(cuEventDestroy(shared));
}

SCENE(exits_with_work_queued)
{
    launch_with_attribute(a, false, 100 * MS,
                          (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                              .value.programmaticStreamSerializationAllowed = 1});
    INNOCENT(b, 100 * MS);
    INNOCENT(NULL, 50 * MS);
    exit(0);
}

static void retain_and_release(void)
{
    for (CUcontext context; !step;) {
        TRY(cuDevicePrimaryCtxRetain(&context, 0));
        TRY(cuDevicePrimaryCtxRelease(0));
    }
}

SCENE(first_launch_beside_releases)
{
    pthread_t thread = in_thread(retain_and_release);
    usleep(5 * MS);
    INNOCENT(a, 0);
    step = 1;
    pthread_join(thread, NULL);
}

/* ---- What written markers change ---- */

static void say_whether_still_running(void)
{
    puts(cuEventQuery(event) == CUDA_ERROR_NOT_READY ? "the first still runs" : "it had to wait");
}

/* There are more streams than hardware queues. */
SCENE(many_streams)
{
    CUstream streams[16];
    for (int i = 0; i < 16; i++)
        streams[i] = new_stream(CU_STREAM_NON_BLOCKING);
    for (int i = 0; i < 16; i++)
        INNOCENT(streams[i], i < 15 ? 700 * MS : 0);
    TRY(cuEventRecord(event, streams[0]));
    TRY(cuStreamSynchronize(streams[15]));
    say_whether_still_running();
}

SCENE(deep_queue)
{
    CUgraphExec executable = instantiate(graph_of_one(false));
    TRY(cuGraphLaunch(executable, a));
    INNOCENT(a, 1500 * MS);
    TRY(cuEventRecord(event, a));
    for (int i = 0; i < 900; i++)
        if (WORD_IS("graphs"))
            TRY(cuGraphLaunch(executable, a));
        else
            INNOCENT(a, 0);
    say_whether_still_running();
}

SCENE(query_after_copy)
{
    unsigned *cell = new_cell(), not_ready = 0;
    for (int i = 0; i < 500; i++) {
        TRY(cuMemcpyHtoD(here->memory, cell, sizeof *cell));
        not_ready += cuStreamQuery(NULL) != CUDA_SUCCESS;
    }
    printf("%u not ready\n", not_ready);
}

/* It knows from the result that its kernel is over. */
SCENE(exits_on_seeing_the_result)
{
    INNOCENT(a, 100);
    while (!sum_of_cells())
        usleep(100);
    usleep(5 * MS);
    exit(0);
}

static CUmodule load_passing_kernels(unsigned version)
{
    char text[256];
    snprintf(text, sizeof text,
             ".version 7.0\n.target sm_75\n.address_size 64\n"
             ".visible .entry passing_%u() { ret; }\n.visible .entry staying() { ret; }\n",
             version);
    CUmodule module = NULL;
    TRY(cuModuleLoadData(&module, text));
    return module;
}

/* One line makes each launch, which differs from the one before in one respect at most. */
SCENE(one_site)
{
    enum respect {
        VERSION,
        KERNEL,
        GRID,
        BLOCK,
        CLUSTER,
        SHARED,
        CAPTURED,
        DEPENDENT,
        NOTHING,
        RESPECTS
    };
    unsigned seed = (unsigned)strtoul(word, NULL, 10), is[RESPECTS] = {0};
    CUmodule module = load_passing_kernels(0);
    for (int i = 0; i < 200; i++) {
        int changed = rand_r(&seed) % RESPECTS;
        is[changed] ^= 1;
        if (changed == VERSION) {
            TRY(cuStreamSynchronize(a));
            TRY(cuModuleUnload(module));
            module = load_passing_kernels(is[VERSION]);
        }
        const char *name = is[KERNEL] ? "staying" : is[VERSION] ? "passing_1" : "passing_0";
        CUlaunchAttribute attributes[] = {
            {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
             .value.clusterDim = {2 + 2 * is[CLUSTER], 1, 1}},
            {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
             .value.programmaticStreamSerializationAllowed = (int)is[DEPENDENT]}};
        CUlaunchConfig config = {4, 1 + is[GRID],   1, 1,          1 + is[BLOCK],
                                 1, 8 * is[SHARED], a, attributes, 2};
        CUfunction function = NULL;
        CUgraph graph = NULL;
        TRY(cuModuleGetFunction(&function, module, name));
        if (is[CAPTURED])
            TRY(cuStreamBeginCapture(a, CU_STREAM_CAPTURE_MODE_GLOBAL));
        TRY(cuLaunchKernelEx(&config, function, NULL, NULL));
        if (is[CAPTURED] && !TRY(cuStreamEndCapture(a, &graph)))
            TRY(cuGraphDestroy(graph));
        printf("%s %u %u %u %u %u %u\n", name, config.gridDimY, config.blockDimY,
               attributes[0].value.clusterDim.x, config.sharedMemBytes, is[CAPTURED],
               is[DEPENDENT]);
    }
}
