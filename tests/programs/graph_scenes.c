#include "scene.h"

#include <stdlib.h>

static void replay(CUgraphExec executable)
{
    TRY(cuGraphLaunch(executable, a));
    TRY(cuStreamSynchronize(a));
}

SCENE(child_swap)
{
    CUgraph graph = new_graph();
    CUgraphNode child = add_child(graph, NULL, graph_of_one(false));
    CUgraphExec executable = instantiate(graph);
    replay(executable);
    CUgraphNodeParams swapped = {CU_GRAPH_NODE_TYPE_GRAPH, .graph = {graph_of_one(true)}};
    TRY(WORD_IS("generic")
            ? cuGraphExecNodeSetParams(executable, child, &swapped)
            : cuGraphExecChildGraphNodeSetParams(executable, child, swapped.graph.graph));
    replay(executable);
}

SCENE(disabled_node)
{
    CUgraph graph = new_graph();
    CUgraphNode first = add_kernel(graph, NULL, false, 0),
                second = add_kernel(graph, first, true, 0);
    CUgraphExec executable = instantiate(graph);
    TRY(cuGraphNodeSetEnabled(executable, second, 0));
    replay(executable);
    TRY(cuGraphNodeSetEnabled(executable, first, 0));
    TRY(cuGraphNodeSetEnabled(executable, second, 1));
    replay(executable);
}

SCENE(conditional)
{
    CUgraph graph = new_graph();
    CUgraphNode node;
    CUgraphNodeParams condition = {
        CU_GRAPH_NODE_TYPE_CONDITIONAL,
        .conditional = {.type = CU_GRAPH_COND_TYPE_IF, .size = 1, .ctx = here->context}};
    TRY(cuGraphConditionalHandleCreate(&condition.conditional.handle, graph, here->context, 1,
                                       CU_GRAPH_COND_ASSIGN_DEFAULT));
    if (!TRY(cuGraphAddNode(&node, graph, NULL, NULL, 0, &condition)))
        add_kernel(condition.conditional.phGraph_out[0], NULL, true, 0);
    replay(instantiate(graph));
}

/* The second graph lists its nodes the other way round. */
SCENE(reordered_update)
{
    CUgraph graph = new_graph(), other = new_graph();
    CUgraphNode first = add_kernel(graph, NULL, false, 0);
    add_kernel(graph, first, false, 0);
    CUgraphExec executable = instantiate(graph);
    CUgraphNode last = add_kernel(other, NULL, true, 0), before = add_kernel(other, NULL, false, 0);
    TRY(cuGraphAddDependencies(other, &before, &last, NULL, 1));
    TRY(cuGraphExecUpdate(executable, other, &(CUgraphExecUpdateResultInfo){0}));
    if (WORD_IS("and-set"))
        TRY(cuGraphExecKernelNodeSetParams(executable, first,
                                           describe_launch(&(struct launch){0}, false, 0)));
    replay(executable);
}

/* Replays are still being queued when one of them faults. */
SCENE(graph_loop)
{
    CUgraph graph = new_graph();
    CUgraphNode node = NULL, middle = NULL;
    for (int i = 0; i < 147; i++) {
        node = add_kernel(graph, node, false, 1);
        middle = i == 73 ? node : middle;
    }
    CUgraphExec executable = instantiate(graph);
    for (int i = 0; i < 30 && !faulted; i++) {
        if (i == 20)
            TRY(cuGraphExecKernelNodeSetParams(executable, middle,
                                               describe_launch(&(struct launch){0}, true, 0)));
        TRY(cuGraphLaunch(executable, a));
    }
}

/* Without markers, all the replays fit in the stream before the fault. */
SCENE(long_queue)
{
    CUgraphExec executable = instantiate(graph_of_one(false));
    GUILTY(a, 500 * MS);
    for (int i = 0; i < 900 && !faulted; i++)
        TRY(cuGraphLaunch(executable, a));
}

/* The host raises the flag only after more replays than the tracer likes to have queued. */
SCENE(long_queue_behind_a_flag)
{
    CUgraphExec executable = instantiate(graph_of_one(false));
    unsigned *flag = new_cell();
    TRY(cuStreamWaitValue32(a, (CUdeviceptr)flag, 1, CU_STREAM_WAIT_VALUE_GEQ));
    for (int i = 0; i < 430; i++)
        TRY(cuGraphLaunch(executable, a));
    __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
}

SCENE(refused_node)
{
    struct launch made;
    CUgraph graph = new_graph();
    CUgraphNode node = add_kernel(graph, NULL, false, 0), refused;
    CUgraphExec executable = instantiate(graph);
    CUgraphNodeParams generic = {CU_GRAPH_NODE_TYPE_KERNEL}, nowhere = {CU_GRAPH_NODE_TYPE_MEMSET};
    describe_launch(&made, false, 0)->blockDimX = 2048;
    memcpy(&generic.kernel, &made.node, sizeof made.node);
    TRY(WORD_IS("add")       ? cuGraphAddKernelNode(&refused, graph, NULL, 0, &made.node)
        : WORD_IS("set")     ? cuGraphExecKernelNodeSetParams(executable, node, &made.node)
        : WORD_IS("generic") ? cuGraphExecNodeSetParams(executable, node, &generic)
                             : cuGraphAddNode(&refused, graph, NULL, NULL, 0, &nowhere));
    replay(executable);
}

/* An update may fail, and the program then instantiates the graph anew. */
SCENE(failed_update)
{
    CUgraph graph = graph_of_one(false);
    CUgraphExec executable = instantiate(graph);
    CUgraphNode added = add_kernel(graph, NULL, false, 0);
    TRY(cuGraphExecUpdate(executable, graph, &(CUgraphExecUpdateResultInfo){0}));
    TRY(cuGraphDestroyNode(added));
    TRY(cuGraphExecUpdate(executable, graph, &(CUgraphExecUpdateResultInfo){0}));
    printf("%zu nodes\n", count_nodes(graph));
    replay(executable);
}

/* The word is a seed. Nodes change between replays, often back to what they were, and the last
 * replay faults. It prints the grids of the nodes that then run. */
SCENE(many_updates)
{
    enum {
        NODES = 12
    };
    unsigned seed = (unsigned)strtoul(word, NULL, 10), grids[NODES];
    bool is_off[NODES] = {false};
    CUgraphNode nodes[NODES];
    CUgraph graph = new_graph();
    for (int i = 0; i < NODES; i++) {
        nodes[i] = add_kernel(graph, i ? nodes[i - 1] : NULL, false, 0);
        grids[i] = launches_described;
    }
    CUgraphExec executable = instantiate(graph);
    for (int left = 1 + rand_r(&seed) % 100; left--;) {
        int index = rand_r(&seed) % NODES;
        struct launch changed;
        describe_launch(&changed, left == 0, 0)->gridDimX = grids[index] =
            1 + (unsigned)rand_r(&seed) % 3;
        is_off[index] = left && rand_r(&seed) % 4 == 0;
        TRY(cuGraphExecKernelNodeSetParams(executable, nodes[index], &changed.node));
        TRY(cuGraphNodeSetEnabled(executable, nodes[index], !is_off[index]));
        replay(executable);
    }
    for (int i = 0; i < NODES; i++)
        if (!is_off[i])
            printf("%u ", grids[i]);
}
