/* Scenes for check=streams. tests/support/checks.py says what each must give. */
#include "buffers.h"

enum {
    SIZE = 1024,
    CHUNKS = 24
};

static CUstream stream_named(const char *name, CUstream non_blocking)
{
    return strcmp(name, "default") == 0      ? NULL
           : strcmp(name, "blocking") == 0   ? new_stream(CU_STREAM_DEFAULT)
           : strcmp(name, "per-thread") == 0 ? CU_STREAM_PER_THREAD
                                             : non_blocking;
}

static void use(const char *how, CUstream stream, CUdeviceptr buffer, CUdeviceptr pinned)
{
    static char pageable[SIZE];
    if (strcmp(how, "memset") == 0)
        TRY(cuMemsetD8Async(buffer, 0, SIZE, stream));
    else if (strcmp(how, "part") == 0)
        TRY(cuMemsetD8Async(buffer, 0, SIZE / 2, stream));
    else if (strcmp(how, "in") == 0)
        TRY(cuMemcpyAsync(buffer, pinned, SIZE, stream));
    else if (strcmp(how, "out") == 0)
        TRY(cuMemcpyDtoHAsync((void *)pinned, buffer, SIZE, stream));
    else if (strcmp(how, "pageable") == 0)
        TRY(cuMemcpyDtoHAsync(pageable, buffer, SIZE, stream));
    else if (strcmp(how, "blocking") == 0)
        TRY(cuMemcpyDtoH(pageable, buffer, SIZE));
    else
        launch_on(stream, how, buffer, 0);
}

static void order(const char *how, CUstream first, CUstream second)
{
    CUevent other = new_event();
    CUdeviceptr cell = (CUdeviceptr)new_cell();
    bool waits = strcmp(how, "event") == 0 || strcmp(how, "chain") == 0;
    if (waits || strstr(how, "event-"))
        TRY(cuEventRecord(event, first));
    if (strcmp(how, "chain") == 0) {
        TRY(cuStreamWaitEvent(c, event, 0));
        TRY(cuEventRecord(event, c));
    }
    if (waits || strcmp(how, "early") == 0)
        TRY(cuStreamWaitEvent(second, event, 0));
    if (strcmp(how, "context-event") == 0) {
        TRY(cuCtxRecordEvent(here->context, other));
        TRY(cuStreamWaitEvent(second, other, 0));
    }
    if (strcmp(how, "value") == 0) {
        TRY(cuStreamWriteValue32(first, cell, 1, 0));
        TRY(cuStreamWaitValue32(second, cell, 1, 0));
    }
    TRY(strcmp(how, "stream-sync") == 0    ? cuStreamSynchronize(first)
        : strcmp(how, "other-sync") == 0   ? cuStreamSynchronize(c)
        : strcmp(how, "event-sync") == 0   ? cuEventSynchronize(event)
        : strcmp(how, "context-sync") == 0 ? cuCtxSynchronize()
                                           : CUDA_SUCCESS);
    while ((strcmp(how, "query") == 0 && cuStreamQuery(first) == CUDA_ERROR_NOT_READY) ||
           (strcmp(how, "event-query") == 0 && cuEventQuery(event) == CUDA_ERROR_NOT_READY))
        usleep(MS);
    if (strcmp(how, "sleep") == 0)
        usleep(100 * MS);
}

/* The word is "STREAM,USE,ORDER,STREAM,USE". */
SCENE(two_uses)
{
    char *rest = strdupa(word);
    CUdeviceptr buffer = new_buffer("plain", SIZE), pinned = new_buffer("pinned", SIZE);
    CUstream first = stream_named(strsep(&rest, ","), a);
    char *first_use = strsep(&rest, ","), *how = strsep(&rest, ",");
    CUstream second = stream_named(strsep(&rest, ","), b);
    INNOCENT(c, 0);
    INNOCENT(first, 0);
    TRY(cuEventRecord(event, first));
    use(first_use, first, buffer, pinned);
    order(how, first, second);
    use(rest, second, buffer, pinned);
}

/* Each stage is given the buffer's start and its chunk. */
SCENE(chunked_pipeline)
{
    CUdeviceptr buffer = new_buffer("plain", SIZE);
    CUstream streams[CHUNKS];
    CUevent events[CHUNKS];
    for (int i = 0; i < CHUNKS; i++) {
        streams[i] = WORD_IS("stages") ? a : new_stream(CU_STREAM_NON_BLOCKING);
        launch_on(streams[i], "pokes", buffer, i);
        TRY(cuEventRecord(events[i] = new_event(), streams[i]));
        if (WORD_IS("depth-first"))
            launch_on(streams[i], "peeks", buffer, i);
    }
    for (int i = 0; i < CHUNKS && !WORD_IS("depth-first"); i++) {
        CUstream stream = WORD_IS("stages") ? b : streams[i];
        TRY(cuStreamWaitEvent(stream, events[i], 0));
        launch_on(stream, "peeks", buffer, i);
    }
}

/* More streams than a clock has room for. */
SCENE(gathers_many_streams)
{
    CUdeviceptr buffers[CHUNKS];
    for (int i = 0; i < CHUNKS; i++)
        buffers[i] = new_buffer("plain", SIZE);
    for (int i = 0; i < CHUNKS; i++) {
        CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
        launch_on(stream, "pokes", buffers[i], 0);
        TRY(cuEventRecord(event, stream));
        if (i < CHUNKS - 1 || !WORD_IS("but-one"))
            TRY(cuStreamWaitEvent(a, event, 0));
    }
    for (int i = 0; i < CHUNKS; i++)
        launch_on(a, "peeks", buffers[i], 0);
}

SCENE(waits_for_later_work)
{
    CUdeviceptr buffer = new_buffer("plain", SIZE), cell = (CUdeviceptr)new_cell();
    launch_on(a, "peeks", buffer, 0);
    TRY(cuMemsetD8Async(buffer, 0, SIZE, a));
    TRY(cuCtxSynchronize());
    TRY(cuStreamWaitValue32(a, cell, 1, 0));
    launch_on(a, "peeks", buffer, 0);
    TRY(cuMemsetD8Async(buffer, 0, SIZE, b));
    TRY(cuStreamWriteValue32(b, cell, 1, 0));
}

SCENE(sets_a_flag)
{
    CUdeviceptr flag = new_buffer("plain", sizeof(int));
    launch_on(a, "pokes", flag, 0);
    TRY(cuMemsetD8Async(flag, 1, sizeof(int), b));
}
