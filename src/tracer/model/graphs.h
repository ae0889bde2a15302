/* Executable graphs, and what each would run if it were launched now. */
#pragma once

#include "tracer/model/call.h"

/* These need the lock. */

/* Returns the id of the graph as it now is, or 0, and counts the replay. */
uint32_t graph_launched(CUgraphExec handle, uint32_t *replay);

/* Does nothing unless the work is the replay of a graph with markers. */
void graph_record_running_nodes(const struct work_event *work);

extern const struct handlers INSTANTIATE_GRAPH, UPDATE_GRAPH, UPDATE_GRAPH_NODE, SWITCH_GRAPH_NODE,
    DESTROY_GRAPH;
