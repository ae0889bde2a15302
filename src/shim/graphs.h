/* Each executable graph's kernels, with the stacks that captured or added them. */
#pragma once

#include "shim/call.h"

/* From resource callbacks, and after the call in which a node was created. These take the lock. */
void graph_node_cloned(CUgraphNode clone, CUgraphNode original);
void graph_node_destroyed(CUgraphNode node);
void graph_node_added(struct thread *thread);

/* These need the lock. */

/* Returns the id of the graph as it now is, or 0, and counts the replay. */
uint32_t graph_launched(CUgraphExec handle, uint32_t *replay);

/* Does nothing unless the work is the replay of a graph with markers. */
void graph_record_running_nodes(const struct work_event *work);

extern const struct handlers INSTANTIATE_GRAPH, UPDATE_GRAPH, UPDATE_GRAPH_NODE, DESTROY_GRAPH;
