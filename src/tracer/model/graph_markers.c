#include "tracer/model/graph_markers.h"

#include "cuda/driver.h"

#include <pthread.h>

/* A kernel, because the driver's own write nodes take two places each in the stream's queue. With
 * them it holds three replays of 147 nodes, not a thousand, and the driver crashes if the context
 * dies while a replay waits for room. */
static const char MARKER_PTX[] =
    ".version 6.3\n"
    ".target sm_50\n"
    ".address_size 64\n"
    ".visible .entry launchtrace_marker(.param .u64 slots, .param .u32 count, .param .u32 value)\n"
    "{\n"
    "    .reg .u64 %slot;\n"
    "    .reg .u32 %left, %value;\n"
    "    .reg .pred %more;\n"
    "    ld.param.u64 %slot, [slots];\n"
    "    ld.param.u32 %left, [count];\n"
    "    ld.param.u32 %value, [value];\n"
    "next:\n"
    "    st.volatile.global.u32 [%slot], %value;\n"
    "    add.u64 %slot, %slot, 4;\n"
    "    sub.u32 %left, %left, 1;\n"
    "    setp.ne.u32 %more, %left, 0;\n"
    "    @%more bra next;\n"
    "    membar.sys;\n"
    "    ret;\n"
    "}\n";

struct marked_node {
    CUgraphNode node, marker;
    bool is_dependent;
};

/* An update must have as many nodes and edges. So the room to mark it is kept from the start, and
 * a lack of memory cannot make it fail. */
struct marked_graph {
    CUgraphExec handle;
    CUfunction marker;
    struct marker_slot slots;
    size_t count, edge_count;
    struct marked_graph *next;
    CUgraphNode *listed; /* the nodes, then the edges' starts, then their ends */
    CUgraphNode *added;
    size_t added_count;
    struct marked_node nodes[];
};

static struct marked_graph *marked_graphs;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;

/* Between the entry and the exit of an instantiation or an update. */
static _Thread_local struct marked_graph *in_call;

CUfunction graph_marker_load(void)
{
    CUmodule module;
    CUfunction function;
    return driver.cuModuleLoadData(&module, MARKER_PTX) ||
                   driver.cuModuleGetFunction(&function, module, "launchtrace_marker")
               ? NULL
               : function;
}

/* Nodes cannot be removed from a graph that allocates or has conditions. */
static bool tolerate_markers(const CUgraphNode *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        CUgraphNodeType type;
        if (driver.cuGraphNodeGetType(nodes[i], &type) != CUDA_SUCCESS ||
            type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE ||
            type >= CU_GRAPH_NODE_TYPE_CONDITIONAL)
            return false;
    }
    return true;
}

/* A programmatic edge exists for overlap, which a marker would undo. */
bool graph_can_take_markers(const struct graph_shape *shape)
{
    return shape->nodes.count && shape->has_edges_listed &&
           tolerate_markers(shape->nodes.items, shape->nodes.count);
}

static void remove_markers(struct marked_graph *marked)
{
    while (marked && marked->added_count)
        driver.cuGraphDestroyNode(marked->added[--marked->added_count]);
}

/* Null if the driver refuses. */
static CUgraphNode add_marker(CUgraph graph, struct marked_graph *marked, CUgraphNode after,
                              size_t first, uint32_t count, uint32_t value)
{
    CUdeviceptr slots = marked->slots.device + first * sizeof(uint32_t);
    CUDA_KERNEL_NODE_PARAMS launch = {
        marked->marker, 1, 1, 1, 1, 1, 1, .kernelParams = (void *[]){&slots, &count, &value}};
    CUgraphNode node;
    if (driver.cuGraphAddKernelNode(&node, graph, after ? &after : NULL, after ? 1 : 0, &launch))
        return NULL;
    return marked->added[marked->added_count++] = node;
}

static int by_node(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct marked_node *)left)->node;
    uintptr_t b = (uintptr_t)((const struct marked_node *)right)->node;
    return (a > b) - (a < b);
}

static struct marked_node *find_node(struct marked_graph *marked, CUgraphNode node)
{
    return bsearch(&(struct marked_node){node}, marked->nodes, marked->count, sizeof *marked->nodes,
                   by_node);
}

static bool list_graph(CUgraph graph, struct marked_graph *marked)
{
    size_t count = 0, edges = 0;
    CUgraphNode *starts = marked->listed + marked->count;
    return graph && !driver.cuGraphGetNodes(graph, NULL, &count) && count == marked->count &&
           !driver.cuGraphGetEdges(graph, NULL, NULL, &edges) && edges == marked->edge_count &&
           !driver.cuGraphGetNodes(graph, marked->listed, &count) &&
           (!edges || !driver.cuGraphGetEdges(graph, starts, starts + edges, &edges)) &&
           tolerate_markers(marked->listed, count);
}

static bool add_markers(CUgraph graph, struct marked_graph *marked)
{
    CUgraphNode *nodes = marked->listed, *starts = nodes + marked->count,
                *ends = starts + marked->edge_count;
    for (size_t i = 0; i < marked->count; i++) {
        marked->nodes[i] =
            (struct marked_node){nodes[i], add_marker(graph, marked, nodes[i], i, 1, 1)};
        if (!marked->nodes[i].marker)
            return false;
    }
    qsort(marked->nodes, marked->count, sizeof *marked->nodes, by_node);
    for (size_t i = 0; i < marked->edge_count; i++) {
        struct marked_node *from = find_node(marked, starts[i]), *to = find_node(marked, ends[i]);
        if (!from || !to || driver.cuGraphAddDependencies(graph, &from->marker, &to->node, 1))
            return false;
        to->is_dependent = true;
    }
    CUgraphNode clearing = add_marker(graph, marked, NULL, 0, (uint32_t)marked->count, 0);
    for (size_t i = 0; clearing && i < marked->count; i++)
        if (!find_node(marked, nodes[i])->is_dependent &&
            driver.cuGraphAddDependencies(graph, &clearing, &nodes[i], 1))
            return false;
    return clearing;
}

static void begin_call(CUgraph graph, struct marked_graph *marked)
{
    in_call = marked;
    if (marked && list_graph(graph, marked) && !add_markers(graph, marked))
        remove_markers(marked);
}

static struct marked_graph *look_up(CUgraphExec handle, bool takes_it_out)
{
    pthread_mutex_lock(&list_lock);
    struct marked_graph **place = &marked_graphs;
    while (*place && (*place)->handle != handle)
        place = &(*place)->next;
    struct marked_graph *found = *place;
    if (found && takes_it_out)
        *place = found->next;
    pthread_mutex_unlock(&list_lock);
    return found;
}

void graph_markers_before_instantiating(CUgraph graph, const struct graph_shape *shape,
                                        CUfunction marker, struct marker_slot slots)
{
    size_t count = shape->nodes.count, listed = count + 2 * shape->edges.count;
    struct marked_graph *made = alloc_zeroed(sizeof *made + count * sizeof *made->nodes +
                                             (listed + count + 1) * sizeof(CUgraphNode));
    CUgraphNode *room = (CUgraphNode *)(made->nodes + count);
    *made = (struct marked_graph){.marker = marker,
                                  .slots = slots,
                                  .count = count,
                                  .edge_count = shape->edges.count,
                                  .listed = room,
                                  .added = room + listed};
    begin_call(graph, made);
}

struct marker_slot graph_markers_after_instantiating(const struct cuda_call *call)
{
    struct marked_graph *made = in_call;
    bool is_marked = call->succeeded && made && made->added_count;
    in_call = NULL;
    remove_markers(made);
    /* A context's end destroys its graphs without a call, and the handle may be used again. */
    free(look_up(call->details.handle, true));
    if (!is_marked) {
        free(made);
        return (struct marker_slot){0};
    }
    made->handle = call->details.handle;
    pthread_mutex_lock(&list_lock);
    made->next = marked_graphs;
    marked_graphs = made;
    pthread_mutex_unlock(&list_lock);
    return made->slots;
}

static void hide_markers_from_result(const struct marked_graph *marked,
                                     const struct details *details)
{
    for (size_t i = 0; i < marked->added_count; i++)
        for (size_t j = 0; j < COUNT_OF(details->error_nodes); j++)
            if (details->error_nodes[j] && *details->error_nodes[j] == marked->added[i])
                *details->error_nodes[j] = NULL;
}

void graph_markers_around_updating(const struct cuda_call *call)
{
    if (!call->has_returned) {
        begin_call(call->details.graph, look_up(call->details.handle, false));
        return;
    }
    if (in_call && !call->succeeded)
        hide_markers_from_result(in_call, &call->details);
    remove_markers(in_call);
    in_call = NULL;
}

void graph_markers_forget(CUgraphExec handle)
{
    free(look_up(handle, true));
}
