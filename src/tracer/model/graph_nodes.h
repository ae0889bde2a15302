/* What a graph holds: each node's work, with the stack that captured or added it. */
#pragma once

#include "base/array.h"
#include "tracer/model/arguments.h"

#define NO_MARKER SIZE_MAX

struct node_work {
    struct graph_node_event event; /* its site is 0 if the node can neither fault nor hang */
    uint32_t kind;
    bool prints;
    struct argument_list arguments; /* of a launch; they belong to the node */
};

struct node {
    CUgraphNode handle; /* by which updates name it; null if that is not known */
    size_t descendants; /* the nodes inside it, which follow it in the list */
    uint64_t shape;     /* a hash of their types and edges; 0 if it cannot be compared */
    size_t marker;      /* its own, or that of the outermost node that holds it */
    bool is_disabled;
    struct node_work work;
};

struct nodes {
    ARRAY(struct node) list;
};

/* The first stands for the graph itself. Unless it is the outermost, all share `marker`. */
struct nodes graph_nodes_of(CUgraph graph, bool is_outermost, size_t marker);

void graph_nodes_free(struct nodes *nodes);

/* Details that are no launch's only give the kind of work. */
struct node_work graph_node_describe(const struct details *work, uint32_t stack);

/* The first stack stands. */
void graph_node_added(CUgraphNode node, uint32_t stack);
void graph_node_has_bodies(CUgraphNode node, const CUgraph *bodies, size_t count);
void graph_node_cloned(CUgraphNode clone, CUgraphNode original);
void graph_node_destroyed(CUgraphNode node);
