#include "shim/graphs.h"

#include "shim/contexts.h"
#include "shim/door.h"
#include "shim/driver.h"
#include "shim/graph_markers.h"
#include "shim/kernels.h"
#include "shim/recorder.h"
#include "shim/thread.h"

enum {
    DEEPEST_CHILD_GRAPH = 32
};

/* Work in a graph. A child graph's nodes share the marker of the node that holds them. */
struct node {
    CUgraphNode handle; /* in the graph that was instantiated, by which updates name it */
    size_t marker;
    struct graph_node_event event;
};

struct nodes {
    ARRAY(struct node) list;
};

/* What a fault needs, which outlasts the executable graph: its replay may still be running. */
struct marking {
    struct context *context;
    struct marker_slot slots;
    struct graph_shape shape;
    ARRAY(size_t) marker_of_node;
};

struct executable {
    struct graph_event definition; /* its id is 0 while the trace lacks the current nodes */
    uint32_t replays;
    struct nodes nodes;
    struct marking *marking;
};

/* Between the entry and the exit of an instantiation or an update. */
struct decoration {
    struct marking marking;
    struct added_nodes added;
};

static struct map node_stacks; /* CUgraphNode -> stack */
static struct map executables; /* CUgraphExec -> struct executable */
static struct map versions;    /* a definition with its nodes -> graph */
static struct map markings;    /* graph -> struct marking * */
static uint32_t graph_count;

void graph_node_added(struct thread *thread)
{
    uint32_t stack = thread_call_and_lock(thread).stack;
    uint32_t *known = MAP_INSERT(&node_stacks, thread->new_node, uint32_t);
    *known = *known ? *known : stack;
    tracer_unlock();
    thread->new_node = NULL;
}

static uint32_t stack_of(CUgraphNode node)
{
    const uint32_t *stack = MAP_FIND(&node_stacks, node);
    return stack ? *stack : 0;
}

void graph_node_cloned(CUgraphNode clone, CUgraphNode original)
{
    tracer_lock();
    uint32_t stack = stack_of(original);
    if (stack)
        *MAP_INSERT(&node_stacks, clone, uint32_t) = stack;
    tracer_unlock();
}

void graph_node_destroyed(CUgraphNode node)
{
    tracer_lock();
    uint32_t *stack = MAP_FIND(&node_stacks, node);
    if (stack)
        map_remove(&node_stacks, stack);
    tracer_unlock();
}

/* Needs the lock. Null parameters stand for kernels that cannot be listed. */
static struct graph_node_event describe_node(uint32_t kind, const CUDA_KERNEL_NODE_PARAMS *launch,
                                             uint32_t stack)
{
    struct site site = {.kind = kind, .flags = SITE_CAPTURED, .stack = stack};
    struct graph_node_event event = {EVENT_HEAD(EVENT_GRAPH_NODE, graph_node_event)};
    if (launch) {
        site.kernel =
            kernel_for(launch->func ? (void *)launch->func : (void *)launch->kern, NULL)->id;
        site.block = (struct dim){launch->blockDimX, launch->blockDimY, launch->blockDimZ};
        event.grid = (struct dim){launch->gridDimX, launch->gridDimY, launch->gridDimZ};
        event.shared_bytes = launch->sharedMemBytes;
    }
    event.site = record_site(&site);
    return event;
}

static void add_node(struct nodes *nodes, CUgraphNode handle, CUgraphNodeType type, size_t marker)
{
    CUDA_KERNEL_NODE_PARAMS launch;
    bool is_known_kernel =
        type == CU_GRAPH_NODE_TYPE_KERNEL && !driver.cuGraphKernelNodeGetParams(handle, &launch);
    uint32_t kind = type == CU_GRAPH_NODE_TYPE_MEMCPY   ? WORK_COPY
                    : type == CU_GRAPH_NODE_TYPE_MEMSET ? WORK_MEMSET
                                                        : WORK_LAUNCH;
    tracer_lock();
    struct graph_node_event event =
        describe_node(kind, is_known_kernel ? &launch : NULL, stack_of(handle));
    tracer_unlock();
    ARRAY_APPEND(&nodes->list, (struct node){handle, marker, event});
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
static void add_nodes(struct nodes *nodes, CUgraph graph, int depth, size_t parent_marker)
{
    struct graph_shape shape = graph_shape_of(graph, false);
    for (size_t i = 0; i < shape.nodes.count; i++) {
        CUgraphNode handle = shape.nodes.items[i];
        size_t marker = depth ? parent_marker : i;
        CUgraphNodeType type = CU_GRAPH_NODE_TYPE_KERNEL;
        CUgraph child;
        driver.cuGraphNodeGetType(handle, &type);
        if (type == CU_GRAPH_NODE_TYPE_GRAPH && depth < DEEPEST_CHILD_GRAPH &&
            !driver.cuGraphChildGraphNodeGetGraph(handle, &child))
            add_nodes(nodes, child, depth + 1, marker);
        else if (type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY ||
                 type == CU_GRAPH_NODE_TYPE_MEMSET || type == CU_GRAPH_NODE_TYPE_GRAPH ||
                 type == CU_GRAPH_NODE_TYPE_CONDITIONAL)
            add_node(nodes, handle, type, marker);
    }
    graph_shape_free(&shape);
}

static void decorate(struct thread *thread, CUgraph graph, struct context *context,
                     struct marker_slot slots, size_t slot_count)
{
    struct decoration *decoration = alloc_zeroed(sizeof *decoration);
    struct graph_shape *shape = &decoration->marking.shape;
    *shape = graph_shape_of(graph, true);
    if (shape->can_take_markers && !slots.host) {
        slot_count = shape->nodes.count;
        tracer_lock();
        slots = markers_take(&context->markers, slot_count);
        tracer_unlock();
    }
    if (shape->can_take_markers && slots.host && slot_count == shape->nodes.count)
        decoration->added = graph_markers_add(graph, shape, context->handle, slots);
    decoration->marking.context = context;
    decoration->marking.slots = slots;
    thread->decoration = decoration;
}

/* Returns the marking if it is to be kept. */
static struct marking *undecorate(struct thread *thread, bool keep)
{
    struct decoration *decoration = thread->decoration;
    thread->decoration = NULL;
    if (!decoration)
        return NULL;
    keep = keep && decoration->added.list.count;
    graph_markers_remove(&decoration->added);
    if (keep)
        return &decoration->marking;
    graph_shape_free(&decoration->marking.shape);
    free(decoration);
    return NULL;
}

static void before_instantiating(struct thread *thread, const struct cuda_call *call)
{
    struct context *context = context_for(call->context);
    if (context && tracer_options.markers == MARKERS_ALL &&
        !(call->request.flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH))
        decorate(thread, call->request.graph, context, (struct marker_slot){0}, 0);
}

static void after_instantiating(struct thread *thread, const struct cuda_call *call)
{
    struct executable made = {.marking = undecorate(thread, call->succeeded)};
    if (!call->succeeded)
        return;
    add_nodes(&made.nodes, call->request.graph, 0, 0);
    for (size_t i = 0; made.marking && i < made.nodes.list.count; i++)
        ARRAY_APPEND(&made.marking->marker_of_node, made.nodes.list.items[i].marker);
    uint32_t markers = made.marking                            ? GRAPH_MARKED
                       : tracer_options.markers == MARKERS_ALL ? GRAPH_REFUSED_MARKERS
                                                               : GRAPH_UNMARKED;
    uint32_t stack = thread_call_and_lock(thread).stack;
    made.definition = (struct graph_event){EVENT_HEAD(EVENT_GRAPH, graph_event), 0, ++graph_count,
                                           stack, markers};
    struct executable *executable =
        MAP_INSERT(&executables, call->request.handle, struct executable);
    ARRAY_FREE(&executable->nodes.list);
    *executable = made;
    tracer_unlock();
}

/* The new graph must have the same nodes as the executable one, markers included. */
static void before_updating(struct thread *thread, const struct cuda_call *call)
{
    tracer_lock();
    const struct executable *executable = MAP_FIND(&executables, call->request.handle);
    const struct marking *marking = executable ? executable->marking : NULL;
    tracer_unlock();
    if (marking)
        decorate(thread, call->request.graph, marking->context, marking->slots,
                 marking->shape.nodes.count);
}

static void after_updating(struct thread *thread, const struct cuda_call *call)
{
    undecorate(thread, false);
    struct nodes nodes = {0};
    if (call->succeeded)
        add_nodes(&nodes, call->request.graph, 0, 0);
    tracer_lock();
    struct executable *executable = MAP_FIND(&executables, call->request.handle);
    for (size_t i = 0; executable && i < nodes.list.count && i < executable->nodes.list.count;
         i++) {
        executable->nodes.list.items[i].event = nodes.list.items[i].event;
        executable->definition.id = 0;
    }
    tracer_unlock();
    ARRAY_FREE(&nodes.list);
}

static void after_updating_node(struct thread *thread, const struct cuda_call *call)
{
    if (!call->succeeded || !call->request.node_parameters)
        return;
    uint32_t stack = thread_call_and_lock(thread).stack;
    struct graph_node_event event =
        describe_node(WORK_LAUNCH, call->request.node_parameters, stack);
    struct executable *executable = MAP_FIND(&executables, call->request.handle);
    for (size_t i = 0; executable && i < executable->nodes.list.count; i++) {
        if (executable->nodes.list.items[i].handle == call->request.node) {
            executable->nodes.list.items[i].event = event;
            executable->definition.id = 0;
        }
    }
    tracer_unlock();
}

static void before_destroying(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    tracer_lock();
    struct executable *executable = MAP_FIND(&executables, call->request.handle);
    if (executable) {
        ARRAY_FREE(&executable->nodes.list);
        map_remove(&executables, executable);
    }
    tracer_unlock();
}

const struct handlers INSTANTIATE_GRAPH = {before_instantiating, after_instantiating};
const struct handlers UPDATE_GRAPH = {before_updating, after_updating};
const struct handlers UPDATE_GRAPH_NODE = {.exit = after_updating_node};
const struct handlers DESTROY_GRAPH = {.enter = before_destroying};

static void record_version(const struct executable *executable, uint32_t id)
{
    struct graph_event definition = executable->definition;
    definition.id = id;
    record(&definition.head);
    FOR_EACH (node, &executable->nodes.list) {
        struct graph_node_event event = node->event;
        event.graph = id;
        record(&event.head);
    }
    if (executable->marking)
        *MAP_INSERT(&markings, id, struct marking *) = executable->marking;
}

uint32_t graph_launched(CUgraphExec handle, uint32_t *replay)
{
    struct executable *executable = MAP_FIND(&executables, handle);
    if (!executable)
        return 0;
    *replay = ++executable->replays;
    if (executable->definition.id)
        return executable->definition.id;

    /* Some programs update a graph before every replay, mostly to shapes that it has had before. */
    struct text key = {0};
    text_add_bytes(&key, (const char *)&executable->definition, sizeof executable->definition);
    FOR_EACH (node, &executable->nodes.list)
        text_add_bytes(&key, (const char *)&node->event, sizeof node->event);
    uint32_t *id = map_insert(&versions, key.bytes, key.length, sizeof *id);
    text_free(&key);
    if (!*id)
        record_version(executable, *id = NEXT_ID(graphs));
    return executable->definition.id = *id;
}

void graph_record_running_nodes(const struct work_event *work)
{
    const struct site *site = catalog_site(&recorded()->catalog, work->site);
    struct marking **found = site->kind == WORK_GRAPH ? MAP_FIND(&markings, site->kernel) : NULL;
    if (!found || (*found)->context->destroyed)
        return;
    const struct marking *marking = *found;
    const volatile uint32_t *finished = marking->slots.host;
    bool *is_waiting = alloc_zeroed(marking->shape.nodes.count);
    FOR_EACH (edge, &marking->shape.edges)
        is_waiting[edge->to] |= !finished[edge->from];
    for (uint32_t node = 0; node < marking->marker_of_node.count; node++) {
        size_t marker = marking->marker_of_node.items[node];
        if (!finished[marker] && !is_waiting[marker])
            record(&(struct node_running_event){EVENT_HEAD(EVENT_NODE_RUNNING, node_running_event),
                                                node, work->sequence}
                        .head);
    }
    free(is_waiting);
}
