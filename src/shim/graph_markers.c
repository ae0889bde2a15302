#include "shim/graph_markers.h"

#include "base/map.h"
#include "shim/driver.h"

enum {
    MOST_WRITES_A_NODE = 255
};

/* Nodes cannot be removed from a graph that allocates, and what a conditional node runs cannot be
 * listed. */
static bool tolerates_markers(CUgraphNode node)
{
    CUgraphNodeType type;
    return driver.cuGraphNodeGetType(node, &type) == CUDA_SUCCESS &&
           type != CU_GRAPH_NODE_TYPE_MEM_ALLOC && type != CU_GRAPH_NODE_TYPE_MEM_FREE &&
           type != CU_GRAPH_NODE_TYPE_CONDITIONAL;
}

/* A programmatic edge exists for overlap, which a marker would undo. */
static bool read_edges(CUgraph graph, struct graph_shape *shape)
{
    size_t count = 0;
    if (driver.cuGraphGetEdges(graph, NULL, NULL, NULL, &count) != CUDA_SUCCESS)
        return false;
    struct map indexes = {0};
    for (size_t i = 0; i < shape->nodes.count; i++)
        *MAP_INSERT(&indexes, shape->nodes.items[i], size_t) = i;
    CUgraphNode *ends = alloc_zeroed(2 * count * sizeof(CUgraphNode));
    CUgraphEdgeData *kinds = alloc_zeroed(count * sizeof *kinds);
    bool plain = !count || driver.cuGraphGetEdges(graph, ends, ends + count, kinds,
                                                  &(size_t){count}) == CUDA_SUCCESS;
    for (size_t i = 0; plain && i < count; i++) {
        const size_t *from = MAP_FIND(&indexes, ends[i]), *to = MAP_FIND(&indexes, ends[count + i]);
        plain = from && to && !kinds[i].type && !kinds[i].from_port && !kinds[i].to_port;
        if (plain)
            ARRAY_APPEND(&shape->edges, (struct graph_edge){*from, *to});
    }
    free((void *)ends);
    free(kinds);
    map_clear(&indexes);
    return plain;
}

struct graph_shape graph_shape_of(CUgraph graph, bool with_edges)
{
    struct graph_shape shape = {0};
    size_t count = 0;
    if (!graph || driver.cuGraphGetNodes(graph, NULL, &count) != CUDA_SUCCESS || !count)
        return shape;
    shape.nodes.items = alloc_zeroed(count * sizeof(CUgraphNode));
    if (driver.cuGraphGetNodes(graph, shape.nodes.items, &count) == CUDA_SUCCESS)
        shape.nodes.count = shape.nodes.capacity = count;
    shape.can_take_markers = with_edges && read_edges(graph, &shape);
    for (size_t i = 0; shape.can_take_markers && i < shape.nodes.count; i++)
        shape.can_take_markers = tolerates_markers(shape.nodes.items[i]);
    return shape;
}

void graph_shape_free(struct graph_shape *shape)
{
    ARRAY_FREE(&shape->nodes);
    ARRAY_FREE(&shape->edges);
}

struct builder {
    CUgraph graph;
    CUcontext context;
    struct marker_slot slots;
    struct added_nodes added;
    bool refused;
};

static CUgraphNode add_writes(struct builder *builder, CUgraphNode after, size_t first,
                              size_t count, uint32_t value)
{
    CUstreamBatchMemOpParams writes[MOST_WRITES_A_NODE];
    for (size_t i = 0; i < count; i++)
        writes[i] = (CUstreamBatchMemOpParams){
            .writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32,
                           .address = builder->slots.device + (first + i) * sizeof(uint32_t),
                           .value = value}};
    CUDA_BATCH_MEM_OP_NODE_PARAMS parameters = {builder->context, (unsigned)count, writes, 0};
    CUgraphNode node = NULL;
    builder->refused = builder->refused ||
                       driver.cuGraphAddBatchMemOpNode(&node, builder->graph, after ? &after : NULL,
                                                       after ? 1 : 0, &parameters);
    if (!builder->refused)
        ARRAY_APPEND(&builder->added.list, node);
    return node;
}

static void add_edge(struct builder *builder, CUgraphNode from, CUgraphNode to)
{
    builder->refused =
        builder->refused || driver.cuGraphAddDependencies(builder->graph, &from, &to, NULL, 1);
}

struct added_nodes graph_markers_add(CUgraph graph, const struct graph_shape *shape,
                                     CUcontext context, struct marker_slot slots)
{
    struct builder builder = {graph, context, slots};
    size_t count = shape->nodes.count;
    bool *is_dependent = alloc_zeroed(count);
    for (size_t i = 0; i < count; i++)
        add_writes(&builder, shape->nodes.items[i], i, 1, 1);
    for (size_t i = 0; i < shape->edges.count && builder.added.list.items && !builder.refused;
         i++) {
        struct graph_edge edge = shape->edges.items[i];
        add_edge(&builder, builder.added.list.items[edge.from], shape->nodes.items[edge.to]);
        is_dependent[edge.to] = true;
    }
    CUgraphNode cleared = NULL;
    for (size_t first = 0; first < count; first += MOST_WRITES_A_NODE)
        cleared =
            add_writes(&builder, cleared, first,
                       count - first < MOST_WRITES_A_NODE ? count - first : MOST_WRITES_A_NODE, 0);
    for (size_t i = 0; i < count; i++)
        if (!is_dependent[i])
            add_edge(&builder, cleared, shape->nodes.items[i]);
    free(is_dependent);
    if (builder.refused)
        graph_markers_remove(&builder.added);
    return builder.added;
}

void graph_markers_remove(struct added_nodes *added)
{
    FOR_EACH (node, &added->list)
        driver.cuGraphDestroyNode(*node);
    ARRAY_FREE(&added->list);
}
