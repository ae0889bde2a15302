#include "scene.h"

#include <stdlib.h>

static CUdeviceptr mapping;

static void unmap_soon(void)
{
    usleep(50 * MS);
    TRY(cuMemUnmap(mapping, MAPPING_SIZE));
}

/* The memory goes while the work that uses it is still queued. */
SCENE(unmapped)
{
    mapping = new_mapping();
    CUDA_MEMCPY2D rows = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = here->memory,
                          .srcPitch = 128,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = mapping,
                          .dstPitch = 256,
                          .WidthInBytes = 64,
                          .Height = 4};
    unsigned *cell = new_cell();
    if (!WORD_IS("at-once")) {
        INNOCENT(a, 0);
        TRY(cuCtxSynchronize());
    }
    INNOCENT(a, 300 * MS);
    TRY(WORD_IS("write")  ? cuStreamWriteValue32(a, mapping, 1, 0)
        : WORD_IS("rows") ? cuMemcpy2DAsync(&rows, a)
                          : cuMemcpyDtoHAsync(cell, mapping, sizeof *cell, a));
    INNOCENT(a, 0);
    unmap_soon();
}

/* The tracer stops looking at a stream that many syncs have found idle. */
SCENE(after_long_rest)
{
    INNOCENT(a, 0);
    for (int i = 0; i < 40; i++) {
        INNOCENT(b, 0);
        TRY(cuStreamSynchronize(b));
    }
    TRY(cuCtxSynchronize());
    GUILTY(a, 0);
}

SCENE(blocking_copy)
{
    mapping = new_mapping();
    unsigned *cell = new_cell();
    INNOCENT(a, 1500 * MS);
    INNOCENT(NULL, 300 * MS);
    pthread_t thread = in_thread(unmap_soon);
    TRY(WORD_IS("unified") ? cuMemcpy((CUdeviceptr)cell, mapping, sizeof *cell)
                           : cuMemcpyDtoH(cell, mapping, sizeof *cell));
    pthread_join(thread, NULL);
}

SCENE(copy_after_fault)
{
    GUILTY(a, 0);
    usleep(400 * MS);
    TRY(cuMemcpyHtoD(here->memory, new_cell(), sizeof(unsigned)));
}

SCENE(stored_launch)
{
    INNOCENT(a, 0);
    launch_stored(a, true, 50 * MS);
    INNOCENT(a, 0);
}

SCENE(launch_on_devices)
{
    struct launch made[2];
    CUDA_LAUNCH_PARAMS parts[2];
    int devices = 1;
    TRY(cuDeviceGetCount(&devices));
    devices = devices > 1 ? 2 : 1;
    static struct place places[2];
    for (int i = 0; i < devices; i++) {
        places[i] = primary_place(i);
        go_to(&places[i]);
        describe_launch(&made[i], i == devices - 1, 20 * MS);
        parts[i] = (CUDA_LAUNCH_PARAMS){
            made[i].node.func, 1, 1, 1, 1, 1, 1, 0, new_stream(CU_STREAM_NON_BLOCKING),
            made[i].parameters};
    }
    TRY(cuLaunchCooperativeKernelMultiDevice(parts, (unsigned)devices, 0));
    TRY(cuCtxSynchronize());
}

SCENE(between_host_functions)
{
    sleep_on(b, 400 * MS);
    INNOCENT(a, 0);
    GUILTY(a, 50 * MS);
    sleep_on(a, 0);
    INNOCENT(a, 0);
}

static void record_by_graph(bool changes_its_event)
{
    CUgraph graph = new_graph();
    CUgraphNode node;
    CUgraphNodeParams record = {CU_GRAPH_NODE_TYPE_EVENT_RECORD,
                                .eventRecord = {changes_its_event ? new_event() : event}};
    TRY(cuGraphAddNode(&node, graph, NULL, NULL, 0, &record));
    CUgraphExec executable = instantiate(graph);
    if (changes_its_event)
        TRY(cuGraphExecEventRecordNodeSetEvent(executable, node, event));
    TRY(cuGraphLaunch(executable, c));
    TRY(cuCtxSynchronize());
    INNOCENT(a, 1000 * MS);
    TRY(cuEventRecord(event, a));
    TRY(cuGraphLaunch(executable, c));
}

/* The event's first place is behind a slow kernel. Its second, which counts, is not. */
SCENE(event_recorded_again)
{
    CUgreenCtx green = WORD_IS("green") ? new_green() : NULL;
    if (strstr(word, "graph")) {
        record_by_graph(WORD_IS("changed-graph"));
    } else {
        INNOCENT(a, 1000 * MS);
        TRY(cuEventRecord(event, a));
    }
    if (WORD_IS("attribute"))
        launch_with_attribute(c, false, 0,
                              (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT,
                                                  .value.launchCompletionEvent = {event}});
    if (green)
        TRY(cuGreenCtxRecordEvent(green, event));
    if (WORD_IS("unknown"))
        call_standin("standin_future_record", c);
    TRY(cuStreamWaitEvent(b, event, 0));
    GUILTY(b, 20 * MS);
    TRY(cuEventSynchronize(event));
}

/* What waits cannot be a suspect, however the wait was asked for. */
SCENE(others_wait)
{
    GUILTY(a, 100 * MS);
    if (WORD_IS("context-record"))
        TRY(cuCtxRecordEvent(here->context, event));
    else
        TRY(cuEventRecord(event, a));
    if (WORD_IS("chain")) {
        TRY(cuStreamWaitEvent(c, event, 0));
        TRY(cuEventRecord(event, c));
    }
    TRY(WORD_IS("context-wait") ? cuCtxWaitEvent(here->context, event)
                                : cuStreamWaitEvent(b, event, 0));
    INNOCENT(b, 0);
}

/* A green context's sync says nothing of other work, and its stream is its own wherever it is used.
 */
SCENE(green_sync)
{
    CUgreenCtx green = new_green();
    CUcontext context;
    CUstream stream;
    TRY(cuCtxFromGreenCtx(&context, green));
    TRY(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
    INNOCENT(stream, 0);
    GUILTY(WORD_IS("default") ? NULL : a, 200 * MS);
    TRY(cuCtxSetCurrent(context));
    TRY(WORD_IS("default") ? cuStreamSynchronize(NULL) : cuCtxSynchronize());
    TRY(cuStreamSynchronize(stream));
}

SCENE(green_holds_the_last_reference)
{
    CUgreenCtx green = new_green();
    CUstream stream;
    TRY(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
    TRY(cuGreenCtxWaitEvent(green, event));
    GUILTY(stream, 100 * MS);
    TRY(cuDevicePrimaryCtxRelease(0));
    cuGreenCtxDestroy(green);
    exit(0);
}

static void launch_guilty(void)
{
    GUILTY(a, 300 * MS);
}

/* Another thread uses the stream before the guilty launch's call has returned. */
SCENE(overtaken)
{
    INNOCENT(a, 0);
    INNOCENT(b, 1000 * MS);
    TRY(cuEventRecord(event, b));
    pthread_t thread = in_thread(launch_guilty);
    usleep(50 * MS);
    if (WORD_IS("wait"))
        TRY(cuStreamWaitEvent(a, event, 0));
    else
        INNOCENT(a, 0);
    pthread_join(thread, NULL);
}

SCENE(unknown_call)
{
    INNOCENT(b, 500 * MS);
    call_standin("standin_future_fault", a);
}

SCENE(unknown_call_in_another_context)
{
    const struct place *first = here;
    struct place second = new_place();
    go_to(first);
    INNOCENT(a, 100 * MS);
    INNOCENT(b, 500 * MS);
    go_to(&second);
    call_standin("standin_future_fault", a);
    TRY(cuCtxSynchronize());
    go_to(first);
}

static void meet_the_fault_and_abort(void)
{
    while (!cuStreamSynchronize(a))
        usleep(MS);
    abort();
}

SCENE(threads_abort_at_the_fault)
{
    GUILTY(a, 20 * MS);
    for (int i = 0; i < 8; i++)
        in_thread(meet_the_fault_and_abort);
    meet_the_fault_and_abort();
}

SCENE(ends_before_noticing)
{
    INNOCENT(a, 0);
    GUILTY(a, 0);
    usleep(WORD_IS("late") ? 1200 * MS : 500 * MS);
    _exit(0);
}

/* ---- Pointers that look wrong ---- */

static void fault_with(CUdeviceptr pointer)
{
    CUfunction faulty;
    TRY(cuModuleGetFunction(&faulty, here->module, "_Z6faultyPii"));
    TRY(cuLaunchCooperativeKernel(faulty, 1, 1, 1, 1, 1, 1, 0, a, (void *[]){&pointer, &(int){0}}));
}

SCENE(pointer)
{
    static int in_host_memory;
    CUdeviceptr pointer = (CUdeviceptr)&in_host_memory;
    const struct place *first = here;
    if (strstr(word, "device")) {
        struct place other = primary_place(1);
        TRY(cuMemAllocPitch(&pointer, &(size_t){0}, 64, 8, 4));
        go_to(first);
        if (WORD_IS("peer-device"))
            TRY(cuCtxEnablePeerAccess(other.context, 0));
    } else if (!WORD_IS("host")) {
        TRY(cuMemAllocManaged(&pointer, 512, CU_MEM_ATTACH_GLOBAL));
        TRY(cuMemFree(pointer));
        if (WORD_IS("reused"))
            TRY(cuModuleGetGlobal(&pointer, &(size_t){0}, here->module, "table"));
    }
    fault_with(pointer);
}

/* The word says how the middle node came by its pointer. */
SCENE(freed_in_graph)
{
    CUgraph graph = new_graph();
    struct launch made;
    CUDA_KERNEL_NODE_PARAMS *stale = describe_launch(&made, true, 0);
    TRY(cuMemAlloc((CUdeviceptr *)&made.cell, 32 << 20));
    CUgraphNode first = add_kernel(graph, NULL, false, 0), node;
    if (WORD_IS("update"))
        node = add_kernel(graph, first, true, 0);
    else
        TRY(cuGraphAddKernelNode(&node, graph, &first, 1, stale));
    add_kernel(graph, node, false, 0);
    CUgraph outer = WORD_IS("child") ? new_graph() : graph;
    if (WORD_IS("child"))
        add_child(outer, add_kernel(outer, NULL, false, 0), graph);
    CUgraphExec executable = instantiate(outer);
    if (WORD_IS("update"))
        TRY(cuGraphExecKernelNodeSetParams(executable, node, stale));
    TRY(cuMemFree((CUdeviceptr)made.cell));
    TRY(cuGraphLaunch(executable, a));
}

/* A context outlives the fault of another, whose event it had waited for. */
SCENE(survivor)
{
    const struct place *first = here;
    struct place other = primary_place(1);
    go_to(&other);
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    INNOCENT(stream, 0);
    TRY(cuStreamSynchronize(stream));
    go_to(first);
    CUfunction asserts;
    TRY(cuModuleGetFunction(&asserts, here->module, "asserts"));
    INNOCENT(a, 20 * MS);
    TRY(cuLaunchKernel(asserts, 1, 1, 1, 1, 1, 1, 0, a, NULL, NULL));
    TRY(cuEventRecord(event, a));
    TRY(cuStreamWaitEvent(stream, event, 0));
    call_standin("standin_confine_fault", NULL);
    TRY(cuCtxSynchronize());

    go_to(&other);
    launch(stream, WORD_IS("faults"), 20 * MS);
    if (WORD_IS("late-message"))
        call_standin("standin_print_assert_again", NULL);
    TRY(cuStreamSynchronize(stream));
    go_to(first);
}

SCENE(kernel_from_cubin)
{
    CUmodule module;
    CUfunction parent;
    TRY(cuModuleLoad(&module, word));
    TRY(cuModuleGetFunction(&parent, module, "faulty_parent"));
    TRY(cuLaunchKernel(parent, 1, 1, 1, 1, 1, 1, 0, a, NULL, NULL));
    TRY(cuModuleUnload(module));
}

/* ---- Calls that are refused ---- */

SCENE(refused_free)
{
    CUdeviceptr pointer = (CUdeviceptr)new_cell();
    if (WORD_IS("captured")) {
        CUgraph graph;
        TRY(cuStreamBeginCapture(a, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        TRY(cuMemAllocAsync(&pointer, 8000, a));
        TRY(cuStreamEndCapture(a, &graph));
    }
    TRY(cuMemFreeAsync(pointer, a));
}

SCENE(refused_opt_in)
{
    TRY(cuFuncSetAttribute(here->innocent, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                           1 << 24));
}

SCENE(refused_opt_ins)
{
    for (volatile int bytes = 1 << 20; bytes <= 3 << 20; bytes += 1 << 20)
        cuFuncSetAttribute(here->innocent, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
    cuLaunchKernel(here->innocent, 1, 1, 1, 2048, 1, 1, 3 << 20, a, NULL, NULL);
}

SCENE(refused_copy)
{
    TRY(cuMemFree(here->memory));
    TRY(cuMemcpyDtoH(new_cell(), here->memory, sizeof(unsigned)));
}

/* The dependent launch may fault while the kernel before it runs, whatever comes between. */
SCENE(overlaps)
{
    INNOCENT(a, 0);
    INNOCENT(WORD_IS("after-a-wait") ? b : a, 300 * MS);
    if (WORD_IS("after-nothing"))
        TRY(cuMemsetD32Async(here->memory, 0, 0, a));
    if (WORD_IS("after-a-wait")) {
        TRY(cuEventRecord(event, b));
        TRY(cuStreamWaitEvent(a, event, 0));
    }
    launch_with_attribute(a, true, 0,
                          (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                              .value.programmaticStreamSerializationAllowed = 1});
    INNOCENT(a, 0);
}

/* The other stream's last kernel ends just before the fault, and nothing has asked about it. */
SCENE(idle_stream)
{
    INNOCENT(b, 0);
    GUILTY(a, 2 * MS);
    INNOCENT(a, 0);
}

static void add_random_work(unsigned *seed)
{
    for (int left = rand_r(seed) % (rand_r(seed) % 2 ? 3 : 40); left > 0; left--) {
        int kind = rand_r(seed) % 10;
        if (kind == 0)
            TRY(cuMemsetD32Async(here->memory, 0, 1, a));
        else if (kind == 1)
            TRY(cuMemcpyDtoHAsync(new_cell(), here->memory, sizeof(unsigned), a));
        else
            INNOCENT(a, kind < 5 ? 100 : 0);
    }
}

/* The word is a seed. */
SCENE(one_of_many)
{
    unsigned seed = (unsigned)strtoul(word, NULL, 10);
    add_random_work(&seed);
    if (rand_r(&seed) % 2)
        TRY(cuStreamSynchronize(a));
    add_random_work(&seed);
    GUILTY(a, MS);
    add_random_work(&seed);
}
