/* A graph's nodes and edges, as the driver lists them. It needs no lock. */
#pragma once

#include "base/array.h"

#include <cuda.h>
#include <stdbool.h>

struct graph_edge {
    size_t from, to; /* indexes of nodes */
};

struct graph_shape {
    ARRAY(CUgraphNode) nodes;
    ARRAY(struct graph_edge) edges;
    bool has_nodes_listed;
    bool has_edges_listed; /* never if one of them is programmatic */
};

struct graph_shape graph_shape_of(CUgraph graph);
void graph_shape_free(struct graph_shape *shape);
