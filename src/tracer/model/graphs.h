/* Executable graphs, and what each would run if it were launched now. */
#pragma once

#include "trace/queue.h"
#include "tracer/model/contexts.h"
#include "tracer/model/graph_nodes.h"

/* `slots` are those of its markers, if it has any. */
void graph_instantiated(CUgraphExec handle, CUgraph graph, uint32_t stack, struct context *context,
                        struct marker_slot slots);
void graph_updated(CUgraphExec handle, CUgraph graph);
void graph_child_swapped(CUgraphExec handle, CUgraphNode node, CUgraph child);
/* It takes the work over. */
void graph_node_changed(CUgraphExec handle, CUgraphNode node, struct node_work work);
void graph_node_switched(CUgraphExec handle, CUgraphNode node, bool is_disabled);
void graph_destroyed(CUgraphExec handle);

struct graph_replay {
    uint32_t graph;      /* the id of the graph as it now is */
    uint32_t executable; /* the number that it keeps across updates */
    uint32_t number;
    uint32_t nodes; /* with their markers */
    uint32_t marked_graph;
    bool prints, may_wait_outside;
};

/* Counts a replay. Zeroed for a graph that is not known. */
struct graph_replay graph_launched(CUgraphExec handle);

/* Does nothing unless the work is the replay of a graph with markers. */
void graph_record_running_nodes(const struct queued_work *queued);

/* Adds those of a replay's nodes, unless the graph has changed or gone since. */
void graph_copy_arguments(const struct queued_work *queued, struct argument_list *list);

/* Adds those that its nodes would get if it were launched now. */
void graph_copy_current_arguments(CUgraphExec handle, struct argument_list *list);
