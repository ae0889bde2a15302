/* out_of_memory N: the tracer's Nth calloc fails. The program prints what it sees, which must not
 * depend on N. */
#include "kit.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local long countdown;

void *__libc_calloc(size_t count, size_t size); // NOLINT(bugprone-reserved-identifier)

__attribute__((visibility("default"))) void *calloc(size_t nmemb, size_t size)
{
    Dl_info caller;
    bool fails = countdown && dladdr(__builtin_return_address(0), &caller) &&
                 strstr(caller.dli_fname, "liblaunchtrace") && --countdown == 0;
    return fails ? NULL : __libc_calloc(nmemb, size);
}

static CUgraph chain(void)
{
    CUgraph graph = new_graph();
    add_kernel(graph, add_kernel(graph, NULL, false, 0), false, 0);
    return graph;
}

int main(int count, char **words)
{
    struct place first = primary_place(0);
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    struct place second = new_place();
    here = &first;
    countdown = count > 1 ? strtol(words[1], NULL, 10) : 0;
    INNOCENT(stream, 0);

    CUcontext current;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    TRY(cuCtxGetCurrent(&current));
    TRY(cuThreadExchangeStreamCaptureMode(&mode));
    printf("same context %d, capture mode %d\n", current == second.context, mode);

    go_to(&first);
    CUdeviceptr buffers[2];
    for (size_t i = 0; i < 2; i++)
        TRY(cuMemAlloc(&buffers[i], 1000));
    TRY(cuMemsetD8Async(buffers[0], 0, 1000, stream));
    TRY(cuMemFree(buffers[0]));
    CUgraph graph = chain(), other = chain();
    CUgraphExec executable = instantiate(graph);
    TRY(cuGraphExecUpdate(executable, other, &(CUgraphExecUpdateResultInfo){0}));
    TRY(cuGraphLaunch(executable, stream));
    TRY(cuGraphExecDestroy(executable));
    TRY(cuCtxSynchronize());
    TRY(cuMemFree(buffers[1]));
    printf("nodes %zu and %zu, sum %u\n", count_nodes(graph), count_nodes(other), sum_of_cells());
}
