/* libcuda.so.1: graphs. An executable graph is a copy, and a condition always holds once. */
#include "gpu.h"

/* Child graphs nest only a little. */
// NOLINTBEGIN(misc-no-recursion)

struct CUgraphExec_st {
    CUgraph graph;
    ticket last;
};

static void notify_node(CUpti_CallbackId id, CUgraphNode node, CUgraphNode original)
{
    notify_resource(id, current_context(),
                    &(CUpti_GraphData){.node = node, .originalNode = original});
}

static CUgraphNode new_node(CUgraph graph, const struct work *work)
{
    CUgraphNode node = kept(sizeof *node);
    *node = (struct CUgraphNode_st){*work, graph};
    return PUSH(graph->nodes, node);
}

CUgraphNode add_node(CUgraph graph, const struct work *work, const CUgraphNode *after, size_t count)
{
    CUgraphNode node = new_node(graph, work);
    for (size_t i = 0; i < count; i++)
        PUSH(node->dependencies, after[i]);
    notify_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, node, NULL);
    return node;
}

static size_t index_in(const node_list *list, CUgraphNode node)
{
    size_t index = 0;
    while (index < list->count && list->items[index] != node)
        index++;
    return index;
}

static CUgraph copy_of(CUgraph graph)
{
    CUgraph copy = kept(sizeof *copy);
    EACH(node, graph->nodes)
    {
        CUgraphNode made = new_node(copy, &(*node)->work);
        made->original = *node;
        made->work.inner = made->work.inner ? copy_of(made->work.inner) : NULL;
        notify_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, made, *node);
    }
    EACH(made, copy->nodes)
    EACH(earlier, (*made)->original->dependencies)
    PUSH((*made)->dependencies, copy->nodes.items[index_in(&graph->nodes, *earlier)]);
    return copy;
}

static void put_in_order(node_list *order, CUgraphNode node)
{
    if (index_in(order, node) < order->count)
        return;
    EACH(earlier, node->dependencies)
    put_in_order(order, *earlier);
    PUSH(*order, node);
}

/* The caller frees the list. */
static node_list in_order(CUgraph graph)
{
    node_list order = {0};
    EACH(node, graph->nodes)
    put_in_order(&order, *node);
    return order;
}

static ticket run_graph(CUgraph graph, ticket start)
{
    static const struct work NOTHING = {CU_GRAPH_NODE_TYPE_EMPTY};
    node_list order = in_order(graph);
    tickets all = {0};
    PUSH(all, start);
    EACH(next, order)
    {
        CUgraphNode node = *next;
        tickets after = {0};
        PUSH(after, start);
        EACH(earlier, node->dependencies)
        PUSH(after, (*earlier)->last);
        node->last = gpu_queue(node->is_disabled ? &NOTHING : &node->work, after, NULL);
        if (node->work.inner)
            node->last = run_graph(node->work.inner, node->last);
        if (node->work.event)
            node->work.event->last = node->last;
        PUSH(all, node->last);
    }
    free((void *)order.items);
    return gpu_queue(&NOTHING, all, NULL);
}

static CUresult replay(CUgraphExec executable, CUstream stream)
{
    tickets after = {0};
    if (gpu_fault)
        return (CUresult)(gpu_noticed_fault = gpu_fault);
    gpu_wait_for_room(stream);
    if (gpu_fault)
        abort(); /* as the real driver crashes */
    PUSH(after, executable->last);
    ticket start = enqueue(stream, &(struct work){CU_GRAPH_NODE_TYPE_EMPTY}, after);
    return SET(&stream->last, executable->last = run_graph(executable->graph, start));
}

/* Nodes are paired by their places in the order of execution. */
static CUresult update(CUgraph graph, CUgraph from, bool only_checks)
{
    node_list old = in_order(graph), fresh = in_order(from);
    CUresult error = old.count == fresh.count ? CUDA_SUCCESS : CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    for (size_t i = 0; !error && i < old.count; i++) {
        struct work *work = &old.items[i]->work, *given = &fresh.items[i]->work;
        if (work->type != given->type ||
            old.items[i]->dependencies.count != fresh.items[i]->dependencies.count)
            error = CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
        else if (work->inner)
            error = update(work->inner, given->inner, only_checks);
        else if (!only_checks)
            *work = *given;
    }
    free((void *)old.items);
    free((void *)fresh.items);
    return error || !only_checks ? error : update(graph, from, false);
}

static CUgraphNode find_copy(CUgraph graph, CUgraphNode original)
{
    EACH(node, graph->nodes)
    {
        CUgraphNode found = (*node)->original == original ? *node
                            : (*node)->work.inner         ? find_copy((*node)->work.inner, original)
                                                          : NULL;
        if (found)
            return found;
    }
    return NULL;
}

// NOLINTEND(misc-no-recursion)

CUresult cuGraphCreate(CUgraph *phGraph, unsigned flags)
{
    DRIVER(cuGraphCreate, SET(phGraph, kept(sizeof **phGraph)), phGraph);
}

static CUresult work_of_kernel(const CUDA_KERNEL_NODE_PARAMS *launch, struct work *work)
{
    return kernel_work(launch->func, launch->gridDimX, launch->blockDimX, launch->kernelParams,
                       work);
}

static CUresult work_of_node(CUgraphNodeParams *given, struct work *work)
{
    *work = (struct work){given->type};
    switch (given->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return work_of_kernel((CUDA_KERNEL_NODE_PARAMS *)&given->kernel, work);
    case CU_GRAPH_NODE_TYPE_GRAPH:
        return SET(&work->inner, copy_of(given->graph.graph));
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
        return SET(&work->event, given->eventRecord.event);
    case CU_GRAPH_NODE_TYPE_MEMSET:
        return given->memset.dst ? SET(&work->target, given->memset.dst) : CUDA_ERROR_INVALID_VALUE;
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
        given->conditional.phGraph_out = kept(sizeof(CUgraph));
        return SET(given->conditional.phGraph_out, work->inner = kept(sizeof *work->inner));
    default:
        return CUDA_SUCCESS;
    }
}

static CUresult add(CUgraphNode *made, CUgraph graph, const CUgraphNode *after, size_t count,
                    CUgraphNodeParams *given)
{
    struct work work;
    CUresult error = work_of_node(given, &work);
    return error ? error : SET(made, add_node(graph, &work, after, count));
}

static CUgraphNodeParams as_node(const CUDA_KERNEL_NODE_PARAMS *launch)
{
    CUgraphNodeParams node = {CU_GRAPH_NODE_TYPE_KERNEL};
    memcpy(&node.kernel, launch, sizeof *launch);
    return node;
}

CUresult cuGraphAddNode(CUgraphNode *phGraphNode, CUgraph hGraph, const CUgraphNode *dependencies,
                        const CUgraphEdgeData *dependencyData, size_t numDependencies,
                        CUgraphNodeParams *nodeParams)
{
    DRIVER(cuGraphAddNode_v2, add(phGraphNode, hGraph, dependencies, numDependencies, nodeParams),
           phGraphNode, hGraph, dependencies, dependencyData, numDependencies, nodeParams);
}

CUresult cuGraphAddKernelNode(CUgraphNode *phGraphNode, CUgraph hGraph,
                              const CUgraphNode *dependencies, size_t numDependencies,
                              const CUDA_KERNEL_NODE_PARAMS *nodeParams)
{
    CUgraphNodeParams node = as_node(nodeParams);
    DRIVER(cuGraphAddKernelNode_v2, add(phGraphNode, hGraph, dependencies, numDependencies, &node),
           phGraphNode, hGraph, dependencies, numDependencies, nodeParams);
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle *pHandle_out, CUgraph hGraph,
                                        CUcontext ctx, unsigned defaultLaunchValue, unsigned flags)
{
    return SET(pHandle_out, 1);
}

static void remove_from(node_list *list, CUgraphNode node)
{
    size_t index = index_in(list, node);
    if (index < list->count)
        memmove((void *)(list->items + index), (void *)(list->items + index + 1),
                (--list->count - index) * sizeof(CUgraphNode));
}

static CUresult destroy_node(CUgraphNode node)
{
    notify_node(CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, node, NULL);
    remove_from(&node->graph->nodes, node);
    EACH(other, node->graph->nodes)
    remove_from(&(*other)->dependencies, node);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroyNode(CUgraphNode hNode)
{
    DRIVER(cuGraphDestroyNode, destroy_node(hNode), hNode);
}

static CUresult destroy_graph(CUgraph graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++)
        notify_node(CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, graph->nodes.items[i], NULL);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
    DRIVER(cuGraphDestroy, destroy_graph(hGraph), hGraph);
}

CUresult cuGraphGetNodes(CUgraph hGraph, CUgraphNode *nodes, size_t *numNodes)
{
    for (size_t i = 0; nodes && i < *numNodes && i < hGraph->nodes.count; i++)
        nodes[i] = hGraph->nodes.items[i];
    return SET(numNodes, hGraph->nodes.count);
}

CUresult cuGraphAddDependencies(CUgraph hGraph, const CUgraphNode *from, const CUgraphNode *to,
                                const CUgraphEdgeData *edgeData, size_t numDependencies)
{
    PUSH((*to)->dependencies, *from);
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode hNode, CUgraphNodeType *type)
{
    return SET(type, hNode->work.type);
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode hNode, CUDA_KERNEL_NODE_PARAMS *nodeParams)
{
    struct work *work = &hNode->work;
    hNode->parameters[0] = &work->target;
    hNode->parameters[1] = &work->count;
    return SET(nodeParams, ((CUDA_KERNEL_NODE_PARAMS){work->function, work->grid, 1, 1, work->block,
                                                      1, 1, .kernelParams = hNode->parameters}));
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode hNode, CUgraph *phGraph)
{
    return SET(phGraph, hNode->work.inner);
}

CUresult cuGraphEventRecordNodeGetEvent(CUgraphNode hNode, CUevent *event_out)
{
    return SET(event_out, hNode->work.event);
}

/* ---- Executable graphs ---- */

static CUresult instantiate(CUgraphExec *executable, CUgraph graph)
{
    *executable = kept(sizeof **executable);
    return SET(&(*executable)->graph, copy_of(graph));
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags)
{
    DRIVER(cuGraphInstantiateWithFlags, instantiate(phGraphExec, hGraph), phGraphExec, hGraph,
           flags);
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec)
{
    DRIVER(cuGraphExecDestroy, destroy_graph(hGraphExec->graph), hGraphExec);
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    DRIVER(cuGraphLaunch, replay(hGraphExec, stream_of(hStream)), hGraphExec, hStream);
}

CUresult cuGraphExecUpdate(CUgraphExec hGraphExec, CUgraph hGraph,
                           CUgraphExecUpdateResultInfo *resultInfo)
{
    *resultInfo = (CUgraphExecUpdateResultInfo){0};
    DRIVER(cuGraphExecUpdate_v2, update(hGraphExec->graph, hGraph, true), hGraphExec, hGraph,
           resultInfo);
}

static CUresult set_node(CUgraphExec executable, CUgraphNode original, CUgraphNodeParams *given)
{
    CUgraphNode node = find_copy(executable->graph, original);
    struct work work;
    CUresult error = node ? work_of_node(given, &work) : CUDA_ERROR_INVALID_VALUE;
    return error        ? error
           : work.inner ? update(node->work.inner, work.inner, true)
                        : SET(&node->work, work);
}

CUresult cuGraphExecNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode,
                                  CUgraphNodeParams *nodeParams)
{
    DRIVER(cuGraphExecNodeSetParams, set_node(hGraphExec, hNode, nodeParams), hGraphExec, hNode,
           nodeParams);
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode,
                                        const CUDA_KERNEL_NODE_PARAMS *nodeParams)
{
    CUgraphNodeParams node = as_node(nodeParams);
    DRIVER(cuGraphExecKernelNodeSetParams_v2, set_node(hGraphExec, hNode, &node), hGraphExec, hNode,
           nodeParams);
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode,
                                            CUgraph childGraph)
{
    CUgraphNodeParams node = {CU_GRAPH_NODE_TYPE_GRAPH, .graph = {childGraph}};
    DRIVER(cuGraphExecChildGraphNodeSetParams, set_node(hGraphExec, hNode, &node), hGraphExec,
           hNode, childGraph);
}

CUresult cuGraphExecEventRecordNodeSetEvent(CUgraphExec hGraphExec, CUgraphNode hNode,
                                            CUevent event)
{
    CUgraphNodeParams node = {CU_GRAPH_NODE_TYPE_EVENT_RECORD, .eventRecord = {event}};
    DRIVER(cuGraphExecEventRecordNodeSetEvent, set_node(hGraphExec, hNode, &node), hGraphExec,
           hNode, event);
}

CUresult cuGraphNodeSetEnabled(CUgraphExec hGraphExec, CUgraphNode hNode, unsigned isEnabled)
{
    DRIVER(cuGraphNodeSetEnabled,
           SET(&find_copy(hGraphExec->graph, hNode)->is_disabled, !isEnabled), hGraphExec, hNode,
           isEnabled);
}

/* ---- The forms that every driver has, which CUDA 13's header hides ---- */

#undef cuGraphGetEdges
#undef cuGraphAddDependencies

CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count);
CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count)
{
    size_t found = 0;
    EACH(node, graph->nodes)
    {
        EACH(earlier, (*node)->dependencies)
        {
            if (from && found < *count) {
                from[found] = *earlier;
                to[found] = *node;
            }
            found++;
        }
    }
    return SET(count, found);
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                size_t count);
CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                size_t count)
{
    return cuGraphAddDependencies_v2(graph, from, to, NULL, count);
}
