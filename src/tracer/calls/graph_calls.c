/* The calls that build, change and destroy graphs. */
#include "cuda/driver.h"
#include "tracer/calls/handlers.h"
#include "tracer/model/context_setup.h"
#include "tracer/model/gpu_events.h"
#include "tracer/model/graph_markers.h"
#include "tracer/model/graphs.h"

static void after_adding_node(struct thread *thread, const struct cuda_call *call)
{
    const CUDA_CONDITIONAL_NODE_PARAMS *conditional = call->details.conditional;
    if (!call->succeeded || !conditional || !conditional->phGraph_out)
        return;
    graph_node_added(call->details.node, thread_origin(thread).stack);
    graph_node_has_bodies(call->details.node, conditional->phGraph_out, conditional->size);
}

static void before_instantiating(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    struct context *context = context_for(call->context);
    if (!context || !context->graph_marker ||
        (call->details.flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH))
        return;
    struct graph_shape shape = graph_shape_of(call->details.graph);
    if (graph_can_take_markers(&shape)) {
        struct marker_slot slots = markers_take(&context->markers, shape.nodes.count);
        if (slots.host)
            graph_markers_before_instantiating(call->details.graph, &shape, context->graph_marker,
                                               slots);
    }
    graph_shape_free(&shape);
}

static void after_instantiating(struct thread *thread, const struct cuda_call *call)
{
    struct marker_slot slots = graph_markers_after_instantiating(call);
    if (call->succeeded)
        graph_instantiated(call->details.handle, call->details.graph, thread_origin(thread).stack,
                           slots.host ? context_for(call->context) : NULL, slots);
}

static void unmark_instantiated(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    if (call->has_returned)
        graph_markers_after_instantiating(call);
}

static void mark_update(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    graph_markers_around_updating(call);
}

static void after_updating(struct thread *thread, const struct cuda_call *call)
{
    mark_update(thread, call);
    if (call->succeeded)
        graph_updated(call->details.handle, call->details.graph);
}

static void after_updating_node(struct thread *thread, const struct cuda_call *call)
{
    const struct details *details = &call->details;
    if (!call->succeeded)
        return;
    if (details->work == WORK_LAUNCH)
        graph_node_changed(details->executable, details->node,
                           graph_node_describe(details, thread_origin(thread).stack));
    else if (details->graph)
        graph_child_swapped(details->executable, details->node, details->graph);
    else if (details->events[0])
        event_given_to_graph(details->events[0]);
}

static bool device_may_enable(CUgraphNode node)
{
    CUgraphNodeType type;
    CUlaunchAttributeValue value = {0};
    if (!driver.cuGraphNodeGetType(node, &type) && type == CU_GRAPH_NODE_TYPE_KERNEL)
        driver.cuGraphKernelNodeGetAttribute(node, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE,
                                             &value);
    return value.deviceUpdatableKernelNode.deviceUpdatable;
}

static void after_switching_node(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    const struct details *details = &call->details;
    if (call->succeeded)
        graph_node_switched(details->executable, details->node,
                            !details->amount && !device_may_enable(details->node));
}

static void forget_markers(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    if (!call->has_returned)
        graph_markers_forget(call->details.handle);
}

static void before_destroying(struct thread *thread, const struct cuda_call *call)
{
    forget_markers(thread, call);
    graph_destroyed(call->details.handle);
}

const struct handlers ADD_GRAPH_NODE = {.exit = after_adding_node};
const struct handlers INSTANTIATE_GRAPH = {before_instantiating, after_instantiating,
                                           unmark_instantiated};
const struct handlers UPDATE_GRAPH = {mark_update, after_updating, mark_update};
const struct handlers UPDATE_GRAPH_NODE = {.exit = after_updating_node};
const struct handlers SWITCH_GRAPH_NODE = {.exit = after_switching_node};
const struct handlers DESTROY_GRAPH = {before_destroying, NULL, forget_markers};
