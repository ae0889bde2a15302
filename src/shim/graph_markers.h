/* Markers inside a graph, for markers=all.
 *
 * The program's own graph gets them just before it is instantiated or used for an update, and
 * loses them straight after. So the executable graph has them, the program never sees them, and
 * its node handles stay valid for updates. Nothing here needs the lock. */
#pragma once

#include "shim/markers.h"

struct graph_edge {
    size_t from, to; /* indexes of nodes */
};

struct graph_shape {
    ARRAY(CUgraphNode) nodes;
    ARRAY(struct graph_edge) edges;
    bool can_take_markers;
};

struct added_nodes {
    ARRAY(CUgraphNode) list;
};

/* The edges are read only if asked for. */
struct graph_shape graph_shape_of(CUgraph graph, bool with_edges);
void graph_shape_free(struct graph_shape *shape);

/* A replay first clears the slots, and then sets slot N once node N has finished. If the driver
 * refuses any part, the graph is left as it was and the result is empty. */
struct added_nodes graph_markers_add(CUgraph graph, const struct graph_shape *shape,
                                     CUcontext context, struct marker_slot slots);
void graph_markers_remove(struct added_nodes *added);
