#include "tracer/model/graph_shape.h"

#include "base/map.h"
#include "cuda/driver.h"

/* This form of the call, which every driver has, refuses to list programmatic edges. */
static bool read_edges(CUgraph graph, struct graph_shape *shape)
{
    size_t count = 0;
    if (driver.cuGraphGetEdges(graph, NULL, NULL, &count) != CUDA_SUCCESS)
        return false;
    struct map indexes = {0};
    for (size_t i = 0; i < shape->nodes.count; i++)
        *MAP_INSERT(&indexes, shape->nodes.items[i], size_t) = i;
    CUgraphNode *ends = alloc_zeroed(2 * count * sizeof(CUgraphNode));
    bool plain = !count || driver.cuGraphGetEdges(graph, ends, ends + count, &(size_t){count}) ==
                               CUDA_SUCCESS;
    for (size_t i = 0; plain && i < count; i++) {
        const size_t *from = MAP_FIND(&indexes, ends[i]), *to = MAP_FIND(&indexes, ends[count + i]);
        plain = from && to;
        if (plain)
            ARRAY_APPEND(&shape->edges, (struct graph_edge){*from, *to});
    }
    free((void *)ends);
    map_clear(&indexes);
    return plain;
}

struct graph_shape graph_shape_of(CUgraph graph)
{
    struct graph_shape shape = {0};
    size_t count = 0;
    if (!graph || driver.cuGraphGetNodes(graph, NULL, &count) != CUDA_SUCCESS)
        return shape;
    shape.nodes.items = alloc_zeroed(count * sizeof(CUgraphNode));
    if (count && driver.cuGraphGetNodes(graph, shape.nodes.items, &count) != CUDA_SUCCESS)
        return shape;
    shape.nodes.count = shape.nodes.capacity = count;
    shape.has_nodes_listed = true;
    shape.has_edges_listed = read_edges(graph, &shape);
    return shape;
}

void graph_shape_free(struct graph_shape *shape)
{
    ARRAY_FREE(&shape->nodes);
    ARRAY_FREE(&shape->edges);
}
