#include "tracer/model/graph_nodes.h"

#include "cuda/driver.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/doubt.h"
#include "tracer/model/gpu_events.h"
#include "tracer/model/graph_shape.h"

enum {
    DEEPEST_GRAPH = 32
};

struct known_node {
    uint32_t stack;
    ARRAY(CUgraph) bodies; /* of a conditional node, which no call lists later */
};

static struct lock lock = LOCK(RANK_OWNER);
static struct map known_nodes GUARDED_BY(lock); /* CUgraphNode -> struct known_node */

void graph_node_added(CUgraphNode node, uint32_t stack)
{
    lock_take(&lock);
    struct known_node *known = MAP_INSERT(&known_nodes, node, struct known_node);
    known->stack = known->stack ? known->stack : stack;
    lock_release(&lock);
}

void graph_node_has_bodies(CUgraphNode node, const CUgraph *bodies, size_t count)
{
    lock_take(&lock);
    struct known_node *known = MAP_INSERT(&known_nodes, node, struct known_node);
    for (size_t i = 0; i < count; i++)
        ARRAY_APPEND(&known->bodies, bodies[i]);
    lock_release(&lock);
}

static uint32_t stack_of(CUgraphNode node)
{
    lock_take(&lock);
    const struct known_node *known = MAP_FIND(&known_nodes, node);
    uint32_t stack = known ? known->stack : 0;
    lock_release(&lock);
    return stack;
}

void graph_node_cloned(CUgraphNode clone, CUgraphNode original)
{
    uint32_t stack = stack_of(original);
    if (!stack)
        return;
    lock_take(&lock);
    MAP_INSERT(&known_nodes, clone, struct known_node)->stack = stack;
    lock_release(&lock);
}

void graph_node_destroyed(CUgraphNode node)
{
    lock_take(&lock);
    struct known_node *known = MAP_FIND(&known_nodes, node);
    if (known) {
        ARRAY_FREE(&known->bodies);
        map_remove(&known_nodes, known);
    }
    lock_release(&lock);
}

struct node_work graph_node_describe(const struct details *work, uint32_t stack)
{
    const struct known_kernel *kernel =
        work->work == WORK_LAUNCH ? kernel_for(NULL, (struct kernel_handle){work->handle}, NULL)
                                  : NULL;
    struct site site = {.kind = work->work,
                        .flags = SITE_CAPTURED,
                        .kernel = kernel ? kernel->id : 0,
                        .stack = stack,
                        .block = work->block};
    struct argument_list arguments = {0};
    if (kernel)
        arguments_keep(&arguments, 0, kernel, work);
    return (struct node_work){{EVENT_HEAD(EVENT_GRAPH_NODE, graph_node_event),
                               .site = record_site(&site, NULL), .grid = work->grid,
                               .shared_bytes = (uint32_t)work->amount},
                              work->work,
                              kernel && (kernel->flags & KERNEL_PRINTS),
                              arguments};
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
    event_given_to_graph(event);
    return true;
}

static CUgraph body_of(CUgraphNode node, size_t index)
{
    lock_take(&lock);
    const struct known_node *known = MAP_FIND(&known_nodes, node);
    CUgraph body = known && index < known->bodies.count ? known->bodies.items[index] : NULL;
    lock_release(&lock);
    return body;
}

/* The depth is bounded. */
// NOLINTBEGIN(misc-no-recursion)

static bool add_contents(struct nodes *nodes, size_t holder, CUgraph graph, int depth);

static struct details read_node(struct nodes *nodes, size_t index, CUgraphNodeType type, int depth)
{
    CUgraphNode handle = nodes->list.items[index].handle;
    struct details work = {work_of(type)};
    CUDA_KERNEL_NODE_PARAMS launch = {0};
    CUgraph inner;
    bool is_explained = false;
    if (type == CU_GRAPH_NODE_TYPE_KERNEL && !driver.cuGraphKernelNodeGetParams(handle, &launch))
        work = (struct details){WORK_LAUNCH,
                                .handle = launch.func ? (void *)launch.func : (void *)launch.kern,
                                .grid = DIM(&launch, gridDim),
                                .block = DIM(&launch, blockDim),
                                .parameters = launch.kernelParams,
                                .extra = launch.extra,
                                .amount = launch.sharedMemBytes};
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
    if (work->work)
        node->work = graph_node_describe(work, stack_of(node->handle));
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

void graph_nodes_free(struct nodes *nodes)
{
    FOR_EACH (node, &nodes->list)
        arguments_free(&node->work.arguments);
    ARRAY_FREE(&nodes->list);
}
