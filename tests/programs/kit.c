#include "kit.h"

#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    CELLS = 1 << 14
};

#define NO_CELL ((unsigned *)0x7000dead0000)

#define KERNEL(name)                                                                               \
    ".visible .entry " name "(.param .u64 cell, .param .u32 microseconds) {\n"                     \
    "    .reg .u64 %cell, %end, %now; .reg .u32 %n; .reg .pred %p;\n"                              \
    "    mov.u32 %n, %ctaid.x; setp.ne.u32 %p, %n, 0; @%p ret;\n"                                  \
    "    ld.param.u64 %cell, [cell]; ld.param.u32 %n, [microseconds];\n"                           \
    "    mov.u64 %now, %globaltimer; mad.wide.u32 %end, %n, 1000, %now;\n"                         \
    "again:\n"                                                                                     \
    "    mov.u64 %now, %globaltimer; setp.lt.u64 %p, %now, %end; @%p bra again;\n"                 \
    "    ld.volatile.global.u32 %n, [%cell]; add.u32 %n, %n, 1;\n"                                 \
    "    st.volatile.global.u32 [%cell], %n; ret;\n"                                               \
    "}\n"

static const char PTX[] = ".version 7.0\n.target sm_75\n.address_size 64\n" KERNEL("innocent")
    KERNEL("guilty") KERNEL("innocent_stored") KERNEL("guilty_stored");

_Atomic bool faulted;
_Atomic unsigned launches_described;
_Thread_local const struct place *here;

static unsigned *cells;
static _Atomic unsigned cells_taken;

CUresult try_at(CUresult result, const char *call)
{
    if (result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_FAILED)
        faulted = true;
    else if (result && result != CUDA_ERROR_NOT_READY && !faulted)
        printf("error %d from %s\n", result, call);
    return result;
}

static struct place furnish(CUcontext context)
{
    struct place place = {context};
    TRY(cuCtxSetCurrent(context));
    TRY(cuModuleLoadData(&place.module, PTX));
    TRY(cuModuleGetFunction(&place.innocent, place.module, "innocent"));
    TRY(cuModuleGetFunction(&place.guilty, place.module, "guilty"));
    TRY(cuModuleGetFunction(&place.innocent_stored, place.module, "innocent_stored"));
    TRY(cuModuleGetFunction(&place.guilty_stored, place.module, "guilty_stored"));
    TRY(cuMemAlloc(&place.memory, 4096));
    if (!cells) {
        TRY(cuMemHostAlloc((void **)&cells, CELLS * sizeof *cells,
                           CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
        for (size_t i = 0; cells && i < CELLS; i++)
            cells[i] = 0;
    }
    return place;
}

struct place primary_place(CUdevice device)
{
    CUcontext context = NULL;
    if (TRY(cuInit(0)) || TRY(cuDevicePrimaryCtxRetain(&context, device)))
        exit(3);
    return furnish(context);
}

struct place new_place(void)
{
    CUcontext context = NULL;
    TRY(cuCtxCreate(&context, NULL, 0, 0));
    return furnish(context);
}

void go_to(const struct place *place)
{
    here = place;
    TRY(cuCtxSetCurrent(place->context));
}

CUgreenCtx new_green(void)
{
    CUdevResource whole, part;
    CUdevResourceDesc description;
    CUgreenCtx green = NULL;
    TRY(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
    TRY(cuDevSmResourceSplitByCount(&part, &(unsigned){1}, &whole, NULL, 0, 16));
    TRY(cuDevResourceGenerateDesc(&description, &part, 1));
    TRY(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    return green;
}

CUstream new_stream(unsigned flags)
{
    CUstream stream = NULL;
    TRY(cuStreamCreate(&stream, flags));
    return stream;
}

CUevent new_event(void)
{
    CUevent event = NULL;
    TRY(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    return event;
}

CUdeviceptr new_mapping(void)
{
    CUmemAllocationProp kind = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                .location = {CU_MEM_LOCATION_TYPE_DEVICE}};
    CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory;
    CUdeviceptr address = 0;
    TRY(cuMemAddressReserve(&address, MAPPING_SIZE, 0, 0, 0));
    TRY(cuMemCreate(&memory, MAPPING_SIZE, &kind, 0));
    TRY(cuMemMap(address, MAPPING_SIZE, 0, memory, 0));
    TRY(cuMemSetAccess(address, MAPPING_SIZE, &access, 1));
    return address;
}

unsigned *new_cell(void)
{
    return &cells[cells_taken++ % CELLS];
}

unsigned sum_of_cells(void)
{
    unsigned sum = 0;
    for (size_t i = 0; i < CELLS; i++)
        sum += cells[i];
    return sum;
}

CUDA_KERNEL_NODE_PARAMS *describe_launch(struct launch *launch, bool is_guilty, int microseconds)
{
    *launch =
        (struct launch){.node = {is_guilty ? here->guilty : here->innocent, ++launches_described, 1,
                                 1, 1, 1, 1, .kernelParams = launch->parameters},
                        .cell = is_guilty ? NO_CELL : new_cell(),
                        .microseconds = microseconds,
                        .parameters = {(void *)&launch->cell, &launch->microseconds}};
    return &launch->node;
}

void launch(CUstream stream, bool is_guilty, int microseconds)
{
    struct launch made;
    const CUDA_KERNEL_NODE_PARAMS *node = describe_launch(&made, is_guilty, microseconds);
    TRY(cuLaunchKernel(node->func, node->gridDimX, 1, 1, 1, 1, 1, 0, stream, node->kernelParams,
                       NULL));
}

void launch_with_attribute(CUstream stream, bool is_guilty, int microseconds,
                           CUlaunchAttribute attribute)
{
    struct launch made;
    const CUDA_KERNEL_NODE_PARAMS *node = describe_launch(&made, is_guilty, microseconds);
    CUlaunchConfig config = {node->gridDimX, 1, 1, 1, 1, 1, 0, stream, &attribute, 1};
    TRY(cuLaunchKernelEx(&config, node->func, node->kernelParams, NULL));
}

void launch_stored(CUstream stream, bool is_guilty, int microseconds)
{
    struct launch made;
    CUfunction function = is_guilty ? here->guilty_stored : here->innocent_stored;
    describe_launch(&made, is_guilty, microseconds);
    TRY(cuFuncSetBlockShape(function, 1, 1, 1));
    TRY(cuFuncSetSharedSize(function, 64));
    TRY(cuParamSetv(function, 0, (void *)&made.cell, sizeof(void *)));
    TRY(cuParamSetv(function, sizeof(void *), &made.microseconds, sizeof(int)));
    TRY(cuParamSetSize(function, sizeof(void *) + sizeof(int)));
    TRY(cuLaunchGridAsync(function, (int)made.node.gridDimX, 1, stream));
}

static void nap(void *microseconds)
{
    usleep((useconds_t)(uintptr_t)microseconds);
}

void sleep_on(CUstream stream, int microseconds)
{
    TRY(cuLaunchHostFunc(stream, nap, (void *)(uintptr_t)microseconds));
}

CUgraph new_graph(void)
{
    CUgraph graph = NULL;
    TRY(cuGraphCreate(&graph, 0));
    return graph;
}

CUgraphNode add_kernel(CUgraph graph, CUgraphNode after, bool is_guilty, int microseconds)
{
    struct launch made;
    CUgraphNode node = NULL;
    TRY(cuGraphAddKernelNode(&node, graph, &after, after != NULL,
                             describe_launch(&made, is_guilty, microseconds)));
    return node;
}

CUgraphNode add_child(CUgraph graph, CUgraphNode after, CUgraph child)
{
    CUgraphNode node = NULL;
    CUgraphNodeParams parameters = {CU_GRAPH_NODE_TYPE_GRAPH, .graph = {child}};
    TRY(cuGraphAddNode(&node, graph, &after, NULL, after != NULL, &parameters));
    return node;
}

CUgraph graph_of_one(bool is_guilty)
{
    CUgraph graph = new_graph();
    add_kernel(graph, NULL, is_guilty, 0);
    return graph;
}

CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec executable = NULL;
    TRY(cuGraphInstantiateWithFlags(&executable, graph, 0));
    return executable;
}

size_t count_nodes(CUgraph graph)
{
    size_t count = 0;
    TRY(cuGraphGetNodes(graph, NULL, &count));
    return count;
}
