/* Scenes for check=memory and check=unwritten. tests/support/checks.py says what each must give. */
#include "buffers.h"

#include <stdlib.h>

#define MIB ((size_t)1 << 20)

enum {
    SIZE = 1000,
    MANY_FREES = 2000 /* more than are unmapped in a burst */
};

static void launch_by(const char *route, const char *kernel, CUdeviceptr buffer, int index)
{
    char chasing[32];
    snprintf(chasing, sizeof chasing, "chases_%s", kernel);
    if (strcmp(route, "indirect") == 0)
        launch_on(a, chasing, here->memory, index);
    else
        launch_on(a, kernel, buffer, index);
}

/* The word is "KIND SIZE pokes|peeks live|freed|reused INDEX direct|indirect|graph". The buffer has
 * neighbours of its own size. */
SCENE(memory_bug)
{
    char *rest = strdupa(word), *kind = strsep(&rest, ",");
    size_t size = strtoul(strsep(&rest, ","), NULL, 10);
    char *kernel = strsep(&rest, ","), *state = strsep(&rest, ",");
    int index = (int)strtol(strsep(&rest, ","), NULL, 10);
    CUdeviceptr before = new_buffer(kind, size), buffer = new_buffer(kind, size),
                after = new_buffer(kind, size);
    TRY(cuMemcpyHtoD(here->memory, &buffer, sizeof buffer));
    launch_by(rest, kernel, buffer, 0);
    TRY(cuCtxSynchronize());

    CUgraph graph = NULL;
    if (strcmp(rest, "graph") == 0) {
        TRY(cuStreamBeginCapture(a, CU_STREAM_CAPTURE_MODE_GLOBAL));
        launch_on(a, kernel, buffer, index);
        TRY(cuStreamEndCapture(a, &graph));
    }
    CUgraphExec executable = graph ? instantiate(graph) : NULL;
    if (strcmp(state, "live") != 0)
        free_buffer(kind, buffer);
    CUdeviceptr last = strcmp(state, "reused") == 0 ? new_buffer(kind, size)
                       : strcmp(state, "live") == 0 ? buffer
                                                    : 0;
    TRY(cuStreamSynchronize(a));
    if (executable)
        TRY(cuGraphLaunch(executable, a));
    else
        launch_by(rest, kernel, buffer, index);
    TRY(cuStreamSynchronize(a));
    free_buffer(kind, before);
    free_buffer(kind, after);
    if (last)
        free_buffer(kind, last);
}

SCENE(overrun_never_freed)
{
    CUdeviceptr buffer = new_buffer("plain", SIZE);
    launch_on(a, "fills", buffer, SIZE / 4 + 1);
    launch_on(a, "peeks", buffer, 0);
    if (WORD_IS("reset")) {
        TRY(cuDevicePrimaryCtxReset(0));
        exit(0);
    }
}

SCENE(overrun_by_the_host)
{
    char *buffer = (char *)new_buffer("pinned", SIZE);
    buffer[SIZE] = 0;
    free_buffer("pinned", (CUdeviceptr)buffer);
}

SCENE(copy_one_too_many)
{
    static char host[SIZE + 4];
    CUdeviceptr buffer = new_buffer("plain", SIZE);
    (void)(WORD_IS("in") ? cuMemcpyHtoD(buffer, host, sizeof host)
                         : cuMemcpyDtoH(host, buffer, sizeof host));
    free_buffer("plain", buffer);
}

/* Each buffer's padding has a pattern of its own. */
SCENE(padding_copied_along)
{
    CUdeviceptr source = new_buffer("plain", SIZE), target = new_buffer("plain", SIZE);
    TRY(cuMemcpy2DAsync(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                         .srcDevice = source,
                                         .srcPitch = SIZE + 4,
                                         .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                         .dstDevice = target,
                                         .dstPitch = SIZE + 4,
                                         .WidthInBytes = SIZE + 4,
                                         .Height = 1},
                        a));
}

static void churn(const char *kind, int count)
{
    for (int i = 0; i < count; i++) {
        size_t size = SIZE + (size_t)(i % 7) * 300;
        CUdeviceptr buffer = new_buffer(kind, size);
        launch_on(a, "pokes", buffer, (int)size - 1);
        free_buffer(kind, buffer);
    }
}

/* The word is a route, a copy, an overrun or nothing. */
SCENE(after_many_frees)
{
    CUdeviceptr stale = new_buffer("plain", SIZE);
    CUgraph graph = NULL;
    TRY(cuStreamBeginCapture(a, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch_on(a, "pokes", stale, 0);
    TRY(cuStreamEndCapture(a, &graph));
    CUgraphExec executable = instantiate(graph);
    churn("plain", MANY_FREES);
    CUdeviceptr spare[] = {new_buffer("plain", SIZE), new_buffer("plain", SIZE)};
    free_buffer("plain", spare[0]);
    free_buffer("plain", spare[1]);
    free_buffer("plain", stale);
    churn("plain", 8);
    if (WORD_IS("direct"))
        launch_on(a, "pokes", stale, 0);
    else if (WORD_IS("graph"))
        TRY(cuGraphLaunch(executable, a));
    else if (WORD_IS("copy"))
        cuMemsetD8Async(stale, 0, SIZE, a);
    else if (WORD_IS("overrun"))
        launch_on(a, "pokes", new_buffer("plain", SIZE), SIZE);
}

/* A training step frees a few huge buffers, and a new mapping for each would take longest. */
SCENE(huge_buffers_churn)
{
    churn("plain", MANY_FREES);
    CUdeviceptr highest = 0;
    int new_addresses = 0;
    for (int i = 0; i < 100; i++) {
        CUdeviceptr buffer = new_buffer("plain", 2048 * MIB);
        new_addresses += buffer > highest;
        highest = buffer > highest ? buffer : highest;
        free_buffer("plain", buffer);
    }
    printf("reused %d\n", new_addresses < 10);
}

SCENE(used_behind_its_free)
{
    CUdeviceptr buffer = new_buffer("pool", SIZE);
    launch_on(a, "pokes", buffer, 0);
    INNOCENT(a, 50 * MS);
    free_buffer("pool", buffer);
    launch_on(a, "pokes", buffer, 0);
}

/* Its free must neither wait nor take the memory from the kernel ahead of it. */
SCENE(freed_in_order)
{
    launch_on(a, "pokes", here->memory, 0);
    INNOCENT(a, 300 * MS);
    churn("pool", 20);
    TRY(cuMemFree(new_buffer("pool", SIZE)));
    CUdeviceptr plain = new_buffer("plain", SIZE);
    launch_on(a, "pokes", plain, 0);
    TRY(cuMemFreeAsync(plain, a));
    printf("busy %d\n", cuStreamQuery(a) == CUDA_ERROR_NOT_READY);
}

SCENE(free_waits)
{
    CUdeviceptr buffer = new_buffer(word, SIZE);
    INNOCENT(a, 50 * MS);
    launch_on(a, "pokes", buffer, 0);
    free_buffer(word, buffer);
    printf("busy %d\n", cuStreamQuery(a) == CUDA_ERROR_NOT_READY);
}

SCENE(every_kind_used_well)
{
    static const char *const KINDS[] = {"plain",      "pitched", "pool",
                                        "named-pool", "managed", "pinned"};
    static const size_t SIZES[] = {1, 17, 1000, 4096, 2 * MIB - 100, 2 * MIB, 3 * MIB + 1};
    for (size_t i = 0; i < sizeof KINDS / sizeof *KINDS; i++) {
        for (size_t j = 0; j < sizeof SIZES / sizeof *SIZES; j++) {
            size_t size = i == 1 ? (SIZES[j] + 511) / 512 * 512 : SIZES[j];
            CUdeviceptr buffer = new_buffer(KINDS[i], size);
            char last = 1;
            launch_on(a, "pokes", buffer, 0);
            launch_on(a, "pokes", buffer, (int)size - 1);
            TRY(cuMemcpyAsync((CUdeviceptr)&last, buffer + size - 1, 1, a));
            TRY(cuStreamSynchronize(a));
            printf("%d %d, ", last, i != 5 && buffer % (size % 256 && !WORD_IS("full") ? 16 : 256));
            free_buffer(KINDS[i], buffer);
        }
    }
}

static void churn_in_thread(void)
{
    churn("plain", 300);
    churn("pool", 100);
    churn("pinned", 10);
}

SCENE(threads_churn)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        threads[i] = in_thread(churn_in_thread);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

SCENE(asks_for_its_range)
{
    CUdeviceptr buffer = new_buffer("plain", SIZE), base = 0;
    size_t size = 0;
    TRY(cuMemGetAddressRange(&base, &size, buffer + 10));
    printf("%d %zu\n", base == buffer, size);
}

SCENE(attaches)
{
    CUdeviceptr buffer = new_buffer("managed", SIZE);
    TRY(cuStreamAttachMemAsync(a, buffer, 0, CU_MEM_ATTACH_SINGLE));
    TRY(cuStreamAttachMemAsync(b, buffer, SIZE, CU_MEM_ATTACH_GLOBAL));
}

SCENE(shares)
{
    TRY(cuIpcGetMemHandle(&(CUipcMemHandle){0}, new_buffer("plain", SIZE)));
}

SCENE(makes_a_texture)
{
    CUDA_RESOURCE_DESC resource = {
        CU_RESOURCE_TYPE_LINEAR,
        .res.linear = {new_buffer("plain", SIZE), CU_AD_FORMAT_FLOAT, 1, SIZE}};
    TRY(cuTexObjectCreate(&(CUtexObject){0}, &resource, &(CUDA_TEXTURE_DESC){0}, NULL));
}

SCENE(frees_badly)
{
    CUdeviceptr buffer = new_buffer("plain", SIZE), untouched = 7;
    printf("%d ", cuMemFree(buffer + 16));
    printf("%d ", cuMemFree(buffer));
    printf("%d ", cuMemFree(buffer));
    printf("%d\n", cuMemAlloc(&untouched, (size_t)1 << 44));
}

/* A graph's own memory is left alone, and other allocations do not disturb its capture. */
SCENE(allocates_during_a_capture)
{
    CUgraph graph = NULL;
    CUdeviceptr earlier = new_buffer("plain", SIZE), pooled = 0;
    launch_on(a, "pokes", earlier, 0);
    TRY(cuStreamBeginCapture(a, CU_STREAM_CAPTURE_MODE_GLOBAL));
    TRY(cuThreadExchangeStreamCaptureMode(&(CUstreamCaptureMode){CU_STREAM_CAPTURE_MODE_RELAXED}));
    CUdeviceptr plain = new_buffer("plain", SIZE);
    TRY(cuMemAllocAsync(&pooled, SIZE, b));
    TRY(cuMemFreeAsync(pooled, b));
    launch_on(a, "pokes", plain, 0);
    free_buffer("pool", new_buffer("pool", SIZE));
    TRY(cuStreamEndCapture(a, &graph));
    TRY(cuGraphLaunch(instantiate(graph), a));
}

SCENE(outlives_its_context)
{
    const struct place *first = here;
    for (int round = 0; round < 3; round++) {
        struct place other = new_place();
        go_to(&other);
        launch_on(NULL, "pokes", new_buffer("plain", 40 * MIB), 0);
        free_buffer("managed", new_buffer("managed", SIZE));
        new_buffer("managed", SIZE);
        TRY(cuCtxDestroy(other.context));
    }
    go_to(first);
}

/* It needs all the memory that it would natively have. */
SCENE(fills_the_gpu)
{
    size_t free_bytes, total;
    TRY(cuMemGetInfo(&free_bytes, &total));
    for (int i = 0; WORD_IS("small") && i < 200; i++)
        new_buffer("plain", SIZE);
    if (WORD_IS("freed"))
        churn("plain", MANY_FREES);
    for (int i = 0; WORD_IS("queued") && i < 20; i++) {
        INNOCENT(a, 5 * MS);
        free_buffer("pool", new_buffer("pool", 100 * MIB));
    }
    CUdeviceptr all = new_buffer("plain", free_bytes - MIB);
    if (all)
        launch_on(a, "pokes", all, (int)(free_bytes - MIB - 1));
}

SCENE(opens_to_a_peer)
{
    const struct place *first = here;
    struct place peer = primary_place(1);
    TRY(cuCtxEnablePeerAccess(first->context, 0));
    (void)peer;
    go_to(first);
    puts("enabled");
    new_buffer("plain", SIZE);
}

/* The word is a kind, "async", "queried", "nothing" or "whole". */
SCENE(copies_back)
{
    static float pageable[SIZE];
    bool is_async = WORD_IS("async") || WORD_IS("queried");
    CUdeviceptr host = is_async ? new_buffer("pinned", sizeof pageable) : (CUdeviceptr)pageable;
    CUdeviceptr buffer = new_buffer(word, WORD_IS("pitched") ? 4096 : sizeof pageable);
    if (!WORD_IS("nothing"))
        launch_on(a, "fills", buffer, WORD_IS("whole") ? SIZE : 768);
    launch_on(a, "peeks", buffer, 0);
    TRY(cuStreamSynchronize(a));
    INNOCENT(a, is_async ? 20 * MS : 0);
    TRY(is_async ? cuMemcpyDtoHAsync((void *)host, buffer, sizeof pageable, a)
                 : cuMemcpyDtoH(pageable, buffer, sizeof pageable));
    while (WORD_IS("queried") && cuStreamQuery(a) == CUDA_ERROR_NOT_READY)
        usleep(MS);
    TRY(WORD_IS("queried") ? CUDA_SUCCESS : cuStreamSynchronize(a));
    memset((void *)host, 0, sizeof pageable);
}

/* Its data holds the pattern by chance. */
SCENE(copies_back_a_lookalike)
{
    static unsigned host[MIB];
    host[777] = 0x7ff57ff5;
    CUdeviceptr buffer = new_buffer("plain", sizeof host);
    TRY(cuMemcpyHtoD(buffer, host, sizeof host));
    TRY(cuMemcpyDtoH(host, buffer, sizeof host));
}
