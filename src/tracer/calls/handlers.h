/* What the table of calls can name. */
#pragma once

#include "tracer/model/call.h"

extern const struct handlers SUBMIT_WORK, SUBMIT_ON_DEVICES;
extern const struct handlers SYNC_CONTEXT, SYNC_STREAM, SYNC_EVENT;
extern const struct handlers CREATE_STREAM, DESTROY_STREAM;
extern const struct handlers BEGIN_CAPTURE, END_CAPTURE, BEGIN_FOREIGN_CAPTURE, END_FOREIGN_CAPTURE;
extern const struct handlers QUERY_STREAM, QUERY_EVENT, RECORD_EVENT, RECORD_CONTEXT,
    WAIT_FOR_EVENT, CONTEXT_WAITS_FOR_EVENT, SHARE_EVENT, DESTROY_EVENT;
extern const struct handlers RETAIN_PRIMARY, RELEASE_PRIMARY, RESET_PRIMARY, DESTROY_CONTEXT,
    CREATE_GREEN, DESTROY_GREEN, SET_LIMIT, ENABLE_PEER_ACCESS;
extern const struct handlers ALLOCATE, FREE;
extern const struct handlers LOOK_UP_KERNEL, LOAD_CODE, UNLOAD_CODE, STORE_SHAPE;
extern const struct handlers ADD_GRAPH_NODE, INSTANTIATE_GRAPH, UPDATE_GRAPH, UPDATE_GRAPH_NODE,
    SWITCH_GRAPH_NODE, DESTROY_GRAPH;
