// device_launch tail|graph: the kernel that faults is launched from the device.
// build: -rdc=true
// needs: sm_90
#include <cstring>

static int *const WILD = (int *)(1L << 46);

__global__ void child(int *target)
{
    *target = 1;
}

__global__ void parent(int *target)
{
    child<<<1, 1, 0, cudaStreamTailLaunch>>>(target);
}

__global__ void scheduler(cudaGraphExec_t graph)
{
    cudaGraphLaunch(graph, cudaStreamGraphFireAndForget);
}

template <class Launch>
static cudaGraphExec_t graph_of(cudaStream_t stream, int flags, Launch launch)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    launch();
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&executable, graph, flags);
    return executable;
}

int main(int count, char **words)
{
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    if (count > 1 && strcmp(words[1], "graph") == 0) {
        auto inner = graph_of(stream, cudaGraphInstantiateFlagDeviceLaunch,
                              [&] { child<<<1, 1, 0, stream>>>(WILD); });
        cudaGraphUpload(inner, stream);
        cudaGraphLaunch(graph_of(stream, 0, [&] { scheduler<<<1, 1, 0, stream>>>(inner); }),
                        stream);
    } else {
        parent<<<1, 1>>>(WILD);
    }
    cudaDeviceSynchronize();
}
