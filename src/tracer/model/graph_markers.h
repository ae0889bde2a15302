/* Markers inside a graph, for markers=all. A replay first clears the graph's slots, and then sets
 * slot N once node N has finished.
 *
 * The program's own graph gets them just before it is instantiated or used for an update, and
 * loses them straight after. So the executable graph has them, the program never sees them, and
 * its node handles stay valid for updates.
 *
 * Nothing here uses the tracer's state or its locks. An update only works if it has the same
 * markers, so they are still added, and removed, after the tracer has stopped. */
#pragma once

#include "tracer/model/call.h"
#include "tracer/model/graph_shape.h"
#include "tracer/model/markers.h"

/* Loads the kernel that writes them into the current context. Null if the driver refuses. */
CUfunction graph_marker_load(void);

bool graph_can_take_markers(const struct graph_shape *shape);

/* If the driver refuses any part, the graph is left as it was. */
void graph_markers_before_instantiating(CUgraph graph, const struct graph_shape *shape,
                                        CUfunction marker, struct marker_slot slots);

/* Returns the slots, or none if the new executable graph has no markers. */
struct marker_slot graph_markers_after_instantiating(const struct cuda_call *call);

/* For both the entry and the exit of the call. */
void graph_markers_around_updating(const struct cuda_call *call);

void graph_markers_forget(CUgraphExec handle);
