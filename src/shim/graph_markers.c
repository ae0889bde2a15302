#include "shim/graph_markers.h"

#include "shim/driver.h"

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

struct marked_graph {
    CUgraphExec handle;
    CUfunction marker;
    struct marker_slot slots;
    size_t count;
    struct marked_graph *next;
};

static struct marked_graph *marked_graphs;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;

/* Between the entry and the exit of an instantiation or an update. */
static _Thread_local struct {
    CUgraphNode *nodes;
    size_t count;
    struct marked_graph *made;
} added;

CUfunction graph_marker_load(void)
{
    CUmodule module;
    CUfunction function;
    return driver.cuModuleLoadData(&module, MARKER_PTX) ||
                   driver.cuModuleGetFunction(&function, module, "launchtrace_marker")
               ? NULL
               : function;
}

/* Nodes cannot be removed from a graph that allocates or has conditions. A programmatic edge exists
 * for overlap, which a marker would undo. */
bool graph_can_take_markers(const struct graph_shape *shape)
{
    FOR_EACH (node, &shape->nodes) {
        CUgraphNodeType type;
        if (driver.cuGraphNodeGetType(*node, &type) != CUDA_SUCCESS ||
            type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE ||
            type >= CU_GRAPH_NODE_TYPE_CONDITIONAL)
            return false;
    }
    return shape->nodes.count && shape->has_edges_listed;
}

static void remove_markers(void)
{
    while (added.count)
        driver.cuGraphDestroyNode(added.nodes[--added.count]);
    free((void *)added.nodes);
    added.nodes = NULL;
}

static bool add_marker(CUgraph graph, const struct marked_graph *marked, CUgraphNode after,
                       size_t first, uint32_t count, uint32_t value)
{
    CUdeviceptr slots = marked->slots.device + first * sizeof(uint32_t);
    CUDA_KERNEL_NODE_PARAMS launch = {
        marked->marker, 1, 1, 1, 1, 1, 1, .kernelParams = (void *[]){&slots, &count, &value}};
    bool was_added = !driver.cuGraphAddKernelNode(&added.nodes[added.count], graph,
                                                  after ? &after : NULL, after ? 1 : 0, &launch);
    added.count += was_added;
    return was_added;
}

static bool add_edge(CUgraph graph, CUgraphNode from, CUgraphNode to)
{
    return driver.cuGraphAddDependencies(graph, &from, &to, 1) == CUDA_SUCCESS;
}

/* It allocates before it changes the graph, since a failed allocation does not return. */
static void add_markers(CUgraph graph, const struct graph_shape *shape,
                        const struct marked_graph *marked)
{
    size_t count = shape->nodes.count;
    added.nodes = alloc_zeroed((count + 1) * sizeof(CUgraphNode));
    bool *is_dependent = alloc_zeroed(count), accepted = true;
    for (size_t i = 0; accepted && i < count; i++)
        accepted = add_marker(graph, marked, shape->nodes.items[i], i, 1, 1);
    FOR_EACH (edge, &shape->edges) {
        accepted =
            accepted && add_edge(graph, added.nodes[edge->from], shape->nodes.items[edge->to]);
        is_dependent[edge->to] = true;
    }
    accepted = accepted && add_marker(graph, marked, NULL, 0, (uint32_t)count, 0);
    for (size_t i = 0; accepted && i < count; i++)
        accepted = is_dependent[i] || add_edge(graph, added.nodes[count], shape->nodes.items[i]);
    free(is_dependent);
    if (!accepted)
        remove_markers();
}

/* Returns a copy, which is zeroed if the graph has no markers. */
static struct marked_graph look_up(CUgraphExec handle, bool forget)
{
    pthread_mutex_lock(&list_lock);
    struct marked_graph **place = &marked_graphs;
    while (*place && (*place)->handle != handle)
        place = &(*place)->next;
    struct marked_graph found = *place ? **place : (struct marked_graph){0};
    if (*place && forget) {
        free(*place);
        *place = found.next;
    }
    pthread_mutex_unlock(&list_lock);
    return found;
}

void graph_markers_before_instantiating(CUgraph graph, const struct graph_shape *shape,
                                        CUfunction marker, struct marker_slot slots)
{
    added.made = alloc_zeroed(sizeof *added.made);
    *added.made =
        (struct marked_graph){.marker = marker, .slots = slots, .count = shape->nodes.count};
    add_markers(graph, shape, added.made);
}

struct marker_slot graph_markers_after_instantiating(const struct cuda_call *call)
{
    struct marked_graph *made = added.made;
    bool is_marked = call->succeeded && made && added.count;
    added.made = NULL;
    remove_markers();
    /* A context's end destroys its graphs without a call, and the handle may be used again. */
    look_up(call->request.handle, true);
    if (!is_marked) {
        free(made);
        return (struct marker_slot){0};
    }
    made->handle = call->request.handle;
    pthread_mutex_lock(&list_lock);
    made->next = marked_graphs;
    marked_graphs = made;
    pthread_mutex_unlock(&list_lock);
    return made->slots;
}

void graph_markers_around_instantiating(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    if (call->has_returned)
        graph_markers_after_instantiating(call);
}

static void hide_markers_from_result(const struct request *request)
{
    for (size_t i = 0; i < added.count; i++)
        for (size_t j = 0; j < COUNT_OF(request->error_nodes); j++)
            if (request->error_nodes[j] && *request->error_nodes[j] == added.nodes[i])
                *request->error_nodes[j] = NULL;
}

void graph_markers_around_updating(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    if (call->has_returned) {
        if (!call->succeeded)
            hide_markers_from_result(&call->request);
        remove_markers();
        return;
    }
    struct marked_graph marked = look_up(call->request.handle, false);
    struct graph_shape shape = graph_shape_of(marked.count ? call->request.graph : NULL);
    if (shape.nodes.count == marked.count && graph_can_take_markers(&shape))
        add_markers(call->request.graph, &shape, &marked);
    graph_shape_free(&shape);
}

void graph_markers_around_destroying(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    if (!call->has_returned)
        look_up(call->request.handle, true);
}
