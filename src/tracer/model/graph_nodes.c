#include "tracer/model/graph_nodes.h"

#include "cuda/driver.h"
#include "tracer/calls/decode.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/doubt.h"
#include "tracer/model/gpu_events.h"
#include "tracer/model/graph_shape.h"
#include "tracer/model/kernels.h"

enum {
    DEEPEST_GRAPH = 32
};

struct known_node {
    uint32_t stack;
    ARRAY(CUgraph) bodies; /* of a conditional node, which no call lists later */
};

static struct map known_nodes; /* CUgraphNode -> struct known_node */

void graph_node_added(struct thread *thread)
{
    uint32_t stack = thread_call_and_lock(thread).stack;
    struct known_node *known = MAP_INSERT(&known_nodes, thread->new_node, struct known_node);
    known->stack = known->stack ? known->stack : stack;
    tracer_unlock();
    thread->new_node = NULL;
}

static void after_adding(struct thread *thread, const struct cuda_call *call)
{
    const CUDA_CONDITIONAL_NODE_PARAMS *conditional = call->details.conditional;
    if (!call->succeeded || !conditional || !conditional->phGraph_out)
        return;
    uint32_t stack = thread_call_and_lock(thread).stack;
    struct known_node *known = MAP_INSERT(&known_nodes, call->details.node, struct known_node);
    known->stack = stack;
    for (unsigned i = 0; i < conditional->size; i++)
        ARRAY_APPEND(&known->bodies, conditional->phGraph_out[i]);
    tracer_unlock();
}

const struct handlers ADD_GRAPH_NODE = {.exit = after_adding};

static uint32_t stack_of(CUgraphNode node)
{
    const struct known_node *known = MAP_FIND(&known_nodes, node);
    return known ? known->stack : 0;
}

void graph_node_cloned(CUgraphNode clone, CUgraphNode original)
{
    tracer_lock();
    uint32_t stack = stack_of(original);
    if (stack)
        MAP_INSERT(&known_nodes, clone, struct known_node)->stack = stack;
    tracer_unlock();
}

void graph_node_destroyed(CUgraphNode node)
{
    tracer_lock();
    struct known_node *known = MAP_FIND(&known_nodes, node);
    if (known) {
        ARRAY_FREE(&known->bodies);
        map_remove(&known_nodes, known);
    }
    tracer_unlock();
}

struct graph_node_event graph_node_describe(const struct details *work, uint32_t stack)
{
    struct site site = {
        .kind = work->work, .flags = SITE_CAPTURED, .stack = stack, .block = work->block};
    if (work->work == WORK_LAUNCH)
        site.kernel = kernel_for(work->handle, NULL)->id;
    return (struct graph_node_event){EVENT_HEAD(EVENT_GRAPH_NODE, graph_node_event),
                                     .site = record_site(&site), .grid = work->grid,
                                     .shared_bytes = (uint32_t)work->amount};
}

static uint32_t work_of(CUgraphNodeType type)
{
    switch (type) {
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        return WORK_COPY;
    case CU_GRAPH_NODE_TYPE_MEMSET:
        return WORK_MEMSET;
    case CU_GRAPH_NODE_TYPE_HOST:
        return WORK_HOST_FUNCTION;
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT:
        return WORK_WAIT;
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL:
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
        return WORK_OPERATION;
    case CU_GRAPH_NODE_TYPE_EMPTY:
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
        return 0;
    default:
        return WORK_UNKNOWN;
    }
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    return hash ? ((hash ^ value) * UINT64_C(0x100000001b3) + (hash >> 32)) | 1 : 0;
}

static bool note_recorded_event(CUgraphNode node)
{
    CUevent event;
    if (driver.cuGraphEventRecordNodeGetEvent(node, &event) != CUDA_SUCCESS)
        return false;
    tracer_lock();
    event_given_to_graph(event);
    tracer_unlock();
    return true;
}

static CUgraph body_of(CUgraphNode node, size_t index)
{
    tracer_lock();
    const struct known_node *known = MAP_FIND(&known_nodes, node);
    CUgraph body = known && index < known->bodies.count ? known->bodies.items[index] : NULL;
    tracer_unlock();
    return body;
}

/* The depth is bounded. */
// NOLINTBEGIN(misc-no-recursion)

static bool add_contents(struct nodes *nodes, size_t holder, CUgraph graph, int depth);

static struct details read_node(struct nodes *nodes, size_t index, CUgraphNodeType type, int depth)
{
    CUgraphNode handle = nodes->list.items[index].handle;
    struct details work = {work_of(type)};
    CUDA_KERNEL_NODE_PARAMS launch;
    CUgraph inner;
    bool is_explained = false;
    if (type == CU_GRAPH_NODE_TYPE_KERNEL && !driver.cuGraphKernelNodeGetParams(handle, &launch))
        decode_kernel_node(&launch, &work);
    if (type == CU_GRAPH_NODE_TYPE_EVENT_RECORD)
        is_explained = note_recorded_event(handle);
    if (type == CU_GRAPH_NODE_TYPE_GRAPH && !driver.cuGraphChildGraphNodeGetGraph(handle, &inner))
        is_explained = add_contents(nodes, index, inner, depth + 1);
    for (size_t i = 0; type == CU_GRAPH_NODE_TYPE_CONDITIONAL && (inner = body_of(handle, i)); i++)
        is_explained = add_contents(nodes, index, inner, depth + 1) && (is_explained || i == 0);
    return is_explained ? (struct details){0} : work;
}

static void describe(struct node *node, const struct details *work)
{
    if (work->work == WORK_UNKNOWN)
        doubt_model();
    if (!work->work)
        return;
    tracer_lock();
    node->event = graph_node_describe(work, stack_of(node->handle));
    tracer_unlock();
}

/* Returns false if they cannot be listed. */
static bool add_contents(struct nodes *nodes, size_t holder, CUgraph graph, int depth)
{
    struct graph_shape shape = graph_shape_of(depth <= DEEPEST_GRAPH ? graph : NULL);
    uint64_t hash = shape.has_edges_listed ? nodes->list.items[holder].shape : 0;
    for (size_t i = 0; i < shape.nodes.count; i++) {
        size_t index = nodes->list.count, marker = depth ? nodes->list.items[holder].marker : i;
        ARRAY_APPEND(&nodes->list,
                     (struct node){shape.nodes.items[i], .shape = 1, .marker = marker});
        CUgraphNodeType type = (CUgraphNodeType)UNKNOWN;
        driver.cuGraphNodeGetType(shape.nodes.items[i], &type);
        struct details work = read_node(nodes, index, type, depth);
        describe(&nodes->list.items[index], &work);
        uint64_t inner = nodes->list.items[index].shape;
        hash = inner ? mix(mix(hash, type), inner) : 0;
    }
    FOR_EACH (edge, &shape.edges)
        hash = mix(mix(hash, edge->from), edge->to);
    nodes->list.items[holder].shape = hash;
    nodes->list.items[holder].descendants = nodes->list.count - holder - 1;
    bool is_listed = shape.has_nodes_listed;
    graph_shape_free(&shape);
    return is_listed;
}

// NOLINTEND(misc-no-recursion)

struct nodes graph_nodes_of(CUgraph graph, bool is_outermost, size_t marker)
{
    struct nodes nodes = {0};
    ARRAY_APPEND(&nodes.list, (struct node){.shape = 1, .marker = marker});
    if (!add_contents(&nodes, 0, graph, is_outermost ? 0 : 1))
        describe(nodes.list.items, &(struct details){WORK_UNKNOWN});
    return nodes;
}
