#include "tracer/calls/decode.h"

#include <cupti.h>

void decode_instantiation(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuGraphInstantiateWithFlags);
    *out =
        (struct details){.handle = call->succeeded ? *in->phGraphExec : NULL, .graph = in->hGraph};
}

void decode_instantiation_with_flags(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuGraphInstantiateWithFlags);
    decode_instantiation(call, out);
    out->flags = (uint32_t)in->flags;
}

void decode_instantiation_with_parameters(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuGraphInstantiateWithParams);
    decode_instantiation(call, out);
    out->flags = in->instantiateParams ? (uint32_t)in->instantiateParams->flags : 0;
}

void decode_first_graph_update(const struct cuda_call *call, struct details *out)
{
    void *const *words = call->parameters;
    *out = (struct details){.handle = words[0], .graph = words[1], .error_nodes = {words[2]}};
}

void decode_graph_update(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuGraphExecUpdate_v2);
    *out = (struct details){.handle = in->hGraphExec, .graph = in->hGraph};
    if (in->resultInfo) {
        out->error_nodes[0] = &in->resultInfo->errorNode;
        out->error_nodes[1] = &in->resultInfo->errorFromNode;
    }
}

static void take_kernel(const CUDA_KERNEL_NODE_PARAMS_v1 *in, struct details *out)
{
    if (in)
        *out = (struct details){WORK_LAUNCH,
                                SITE_NODE_CALL,
                                .stream = ANY_STREAM,
                                .handle = in->func,
                                .executable = out->executable,
                                .node = out->node,
                                .grid = DIM(in, gridDim),
                                .block = DIM(in, blockDim),
                                .parameters = in->kernelParams,
                                .extra = in->extra,
                                .amount = in->sharedMemBytes};
}

static void decode_kernel_node(const CUDA_KERNEL_NODE_PARAMS *in, struct details *out)
{
    take_kernel((const CUDA_KERNEL_NODE_PARAMS_v1 *)in, out);
    if (in && !in->func)
        out->handle = in->kern;
}

/* The calls that add or change a node end in its parameters, and each parameter takes a word. Those
 * that change an executable graph's node begin with the graph and the node. */
static const void *last_parameter(const struct cuda_call *call, struct details *out)
{
    void *const *words = call->parameters;
    out->executable = words[0];
    out->node = words[1];
    return words[call->api->last_parameter];
}

void decode_first_kernel_parameters(const struct cuda_call *call, struct details *out)
{
    take_kernel(last_parameter(call, out), out);
}

void decode_kernel_parameters(const struct cuda_call *call, struct details *out)
{
    decode_kernel_node(last_parameter(call, out), out);
}

void decode_node_parameters(const struct cuda_call *call, struct details *out)
{
    const CUgraphNodeParams *in = last_parameter(call, out);
    if (in && in->type == CU_GRAPH_NODE_TYPE_KERNEL)
        decode_kernel_node((const CUDA_KERNEL_NODE_PARAMS *)&in->kernel, out);
    else if (in && in->type == CU_GRAPH_NODE_TYPE_GRAPH)
        out->graph = in->graph.graph;
    else if (in && in->type == CU_GRAPH_NODE_TYPE_EVENT_RECORD)
        out->events[0] = in->eventRecord.event;
    else if (in && in->type == CU_GRAPH_NODE_TYPE_CONDITIONAL)
        out->conditional = &in->conditional;
}

void decode_added_node(const struct cuda_call *call, struct details *out)
{
    decode_node_parameters(call, out);
    out->node = call->succeeded ? **(CUgraphNode *const *)call->parameters : NULL;
}

void decode_child_graph(const struct cuda_call *call, struct details *out)
{
    out->graph = (CUgraph)last_parameter(call, out);
}

void decode_recorded_event(const struct cuda_call *call, struct details *out)
{
    out->events[0] = (CUevent)last_parameter(call, out);
}

void decode_node_switch(const struct cuda_call *call, struct details *out)
{
    PARAMETERS(cuGraphNodeSetEnabled);
    *out =
        (struct details){.executable = in->hGraphExec, .node = in->hNode, .amount = in->isEnabled};
}
