#include "tracer/model/graphs.h"

#include "cuda/driver.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/contexts.h"
#include "tracer/model/doubt.h"
#include "tracer/model/gpu_events.h"
#include "tracer/model/graph_markers.h"
#include "tracer/model/graph_nodes.h"

#include <string.h>

/* How to read a graph's markers. It outlasts the executable graph, whose replay may still run. */
struct marking {
    struct context *context;
    struct marker_slot slots;
    struct graph_shape shape;
};

struct marked_version {
    const struct marking *marking;
    ARRAY(size_t) marker_of_node;
};

struct executable {
    struct graph_event definition; /* its id is 0 while the trace lacks the current nodes */
    uint32_t replays;
    struct nodes nodes;
    const struct marking *marking;
};

static struct map executables;     /* CUgraphExec -> struct executable */
static struct map versions;        /* a definition with its nodes -> graph */
static struct map marked_versions; /* graph -> struct marked_version */
static struct map markings;        /* slots and a shape -> struct marking */
static uint32_t graph_count;

/* `shape` is that of the graph's nodes, so that a program's updates share their markings. */
static const struct marking *marking_for(struct context *context, struct marker_slot slots,
                                         CUgraph graph, uint64_t shape)
{
    tracer_lock();
    uint64_t key[] = {context->id, slots.device, shape, shape ? 0 : map_count(&markings)};
    struct marking *marking = MAP_INSERT(&markings, key, struct marking);
    tracer_unlock();
    if (!marking->context)
        *marking = (struct marking){context, slots, graph_shape_of(graph)};
    return marking;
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
        tracer_lock();
        struct marker_slot slots = markers_take(&context->markers, shape.nodes.count);
        tracer_unlock();
        if (slots.host)
            graph_markers_before_instantiating(call->details.graph, &shape, context->graph_marker,
                                               slots);
    }
    graph_shape_free(&shape);
}

static void after_instantiating(struct thread *thread, const struct cuda_call *call)
{
    struct marker_slot slots = graph_markers_after_instantiating(call);
    if (!call->succeeded)
        return;
    struct executable made = {.nodes = graph_nodes_of(call->details.graph, true, NO_MARKER)};
    if (slots.host)
        made.marking = marking_for(context_for(call->context), slots, call->details.graph,
                                   made.nodes.list.items->shape);
    uint32_t markers = made.marking                            ? GRAPH_MARKED
                       : tracer_options.markers == MARKERS_ALL ? GRAPH_REFUSED_MARKERS
                                                               : GRAPH_UNMARKED;
    uint32_t stack = thread_call_and_lock(thread).stack;
    made.definition = (struct graph_event){EVENT_HEAD(EVENT_GRAPH, graph_event), 0, ++graph_count,
                                           stack, markers};
    struct executable *executable =
        MAP_INSERT(&executables, call->details.handle, struct executable);
    ARRAY_FREE(&executable->nodes.list);
    *executable = made;
    tracer_unlock();
}

static bool have_same_shape(const struct node *old, const struct node *fresh)
{
    return old->shape && old->shape == fresh->shape && old->descendants == fresh->descendants;
}

/* Puts the fresh nodes, which it frees, in the place of the node at `index` and those inside it.
 * Later calls still name nodes by their first handles. Which fresh node has taken a handle's place
 * is certain only if the two graphs are listed alike. */
static void replace(struct executable *executable, size_t index, struct nodes *fresh)
{
    struct nodes *nodes = &executable->nodes;
    struct node *old = nodes->list.items + index;
    size_t old_count = old->descendants + 1, count = fresh->list.count;
    bool are_paired = have_same_shape(old, fresh->list.items);
    for (size_t i = 0; i < count; i++) {
        fresh->list.items[i].handle = are_paired || i == 0 ? old[i].handle : NULL;
        fresh->list.items[i].is_disabled = are_paired && old[i].is_disabled;
    }
    for (struct node *outer = nodes->list.items; outer < old; outer++)
        if (outer + outer->descendants >= old)
            outer->descendants += count - old_count;
    size_t later = nodes->list.count - index - old_count;
    while (nodes->list.count < index + count + later)
        ARRAY_APPEND(&nodes->list, (struct node){0});
    old = nodes->list.items + index;
    memmove(old + count, old + old_count, later * sizeof *old);
    memcpy(old, fresh->list.items, count * sizeof *old);
    nodes->list.count = index + count + later;
    executable->definition.id = 0;
    ARRAY_FREE(&fresh->list);
}

static void after_updating(struct thread *thread, const struct cuda_call *call)
{
    graph_markers_around_updating(thread, call);
    if (!call->succeeded)
        return;
    struct nodes fresh = graph_nodes_of(call->details.graph, true, NO_MARKER);
    tracer_lock();
    struct executable *executable = MAP_FIND(&executables, call->details.handle);
    const struct marking *marking = executable ? executable->marking : NULL;
    tracer_unlock();
    if (marking)
        marking = marking_for(marking->context, marking->slots, call->details.graph,
                              fresh.list.items->shape);
    tracer_lock();
    if ((executable = MAP_FIND(&executables, call->details.handle))) {
        executable->marking = marking;
        replace(executable, 0, &fresh);
    }
    tracer_unlock();
    ARRAY_FREE(&fresh.list);
}

static size_t index_of(const struct executable *executable, CUgraphNode handle)
{
    for (size_t i = 1; i < executable->nodes.list.count; i++)
        if (executable->nodes.list.items[i].handle == handle)
            return i;
    return 0;
}

/* A node whose place is not known joins the others, since it may have replaced any of them. */
static size_t place_for(struct executable *executable, CUgraphNode handle)
{
    size_t index = index_of(executable, handle);
    if (index)
        return index;
    ARRAY_APPEND(&executable->nodes.list, (struct node){handle, .marker = NO_MARKER});
    executable->nodes.list.items[0].shape = 0;
    return ++executable->nodes.list.items[0].descendants;
}

static void swap_child(const struct details *details)
{
    struct nodes fresh = graph_nodes_of(details->graph, false, NO_MARKER);
    tracer_lock();
    struct executable *executable = MAP_FIND(&executables, details->executable);
    if (executable) {
        size_t index = place_for(executable, details->node);
        FOR_EACH (node, &fresh.list)
            node->marker = executable->nodes.list.items[index].marker;
        replace(executable, index, &fresh);
    }
    tracer_unlock();
    ARRAY_FREE(&fresh.list);
}

static void swap_kernel(struct thread *thread, const struct details *details)
{
    struct graph_node_event event =
        graph_node_describe(details, thread_call_and_lock(thread).stack);
    struct executable *executable = MAP_FIND(&executables, details->executable);
    if (executable) {
        size_t index = place_for(executable, details->node);
        executable->nodes.list.items[index].event = event;
        executable->definition.id = 0;
    }
    tracer_unlock();
}

static void after_updating_node(struct thread *thread, const struct cuda_call *call)
{
    const struct details *details = &call->details;
    if (call->succeeded && details->work == WORK_LAUNCH) {
        swap_kernel(thread, details);
    } else if (call->succeeded && details->graph) {
        swap_child(details);
    } else if (call->succeeded && details->events[0]) {
        tracer_lock();
        event_given_to_graph(details->events[0]);
        tracer_unlock();
    }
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
    if (!call->succeeded)
        return;
    bool is_disabled = !call->details.amount && !device_may_enable(call->details.node);
    tracer_lock();
    struct executable *executable = MAP_FIND(&executables, call->details.executable);
    size_t index = executable ? index_of(executable, call->details.node) : 0;
    if (index) {
        executable->nodes.list.items[index].is_disabled = is_disabled;
        executable->definition.id = 0;
    }
    tracer_unlock();
}

static void before_destroying(struct thread *thread, const struct cuda_call *call)
{
    graph_markers_around_destroying(thread, call);
    tracer_lock();
    struct executable *executable = MAP_FIND(&executables, call->details.handle);
    if (executable) {
        ARRAY_FREE(&executable->nodes.list);
        map_remove(&executables, executable);
    }
    tracer_unlock();
}

const struct handlers INSTANTIATE_GRAPH = {before_instantiating, after_instantiating,
                                           graph_markers_around_instantiating};
const struct handlers UPDATE_GRAPH = {graph_markers_around_updating, after_updating,
                                      graph_markers_around_updating};
const struct handlers UPDATE_GRAPH_NODE = {.exit = after_updating_node};
const struct handlers SWITCH_GRAPH_NODE = {.exit = after_switching_node};
const struct handlers DESTROY_GRAPH = {before_destroying, NULL, graph_markers_around_destroying};

static bool runs(const struct node *node)
{
    return node->event.site && !node->is_disabled;
}

static void record_version(const struct executable *executable, uint32_t id)
{
    struct graph_event definition = executable->definition;
    definition.id = id;
    record(&definition.head);
    struct marked_version version = {executable->marking};
    FOR_EACH (node, &executable->nodes.list) {
        struct graph_node_event event = node->event;
        event.graph = id;
        if (runs(node))
            record(&event.head);
        if (runs(node) && version.marking)
            ARRAY_APPEND(&version.marker_of_node, node->marker);
    }
    if (version.marking)
        *MAP_INSERT(&marked_versions, id, struct marked_version) = version;
}

/* Some programs update a graph before every replay, mostly to shapes that it has had before. */
static uint32_t version_of(const struct executable *executable)
{
    struct text key = {0};
    text_add_bytes(&key, (const char *)&executable->definition, sizeof executable->definition);
    text_add_bytes(&key, (const char *)&executable->marking, sizeof(void *));
    FOR_EACH (node, &executable->nodes.list) {
        if (runs(node))
            text_add_bytes(&key, (const char *)&node->event, sizeof node->event);
        if (runs(node) && executable->marking)
            text_add_bytes(&key, (const char *)&node->marker, sizeof node->marker);
    }
    uint32_t *id = map_insert(&versions, key.bytes, key.length, sizeof *id);
    text_free(&key);
    if (!*id)
        record_version(executable, *id = NEXT_ID(graphs));
    return *id;
}

uint32_t graph_launched(CUgraphExec handle, uint32_t *replay)
{
    struct executable *executable = MAP_FIND(&executables, handle);
    if (!executable) {
        doubt_model();
        return 0;
    }
    *replay = ++executable->replays;
    if (!executable->definition.id)
        executable->definition.id = version_of(executable);
    return executable->definition.id;
}

static bool has_finished(const struct marking *marking, size_t node)
{
    return __atomic_load_n(&marking->slots.host[node], __ATOMIC_ACQUIRE);
}

void graph_record_running_nodes(const struct work_event *work)
{
    const struct site *site = catalog_site(&recorded()->catalog, work->site);
    const struct marked_version *version =
        site->kind == WORK_GRAPH ? MAP_FIND(&marked_versions, site->kernel) : NULL;
    if (!version || version->marking->context->destroyed)
        return;
    const struct marking *marking = version->marking;
    bool *is_waiting = alloc_zeroed(marking->shape.nodes.count);
    FOR_EACH (edge, &marking->shape.edges)
        is_waiting[edge->to] |= !has_finished(marking, edge->from);
    for (uint32_t node = 0; node < version->marker_of_node.count; node++) {
        size_t marker = version->marker_of_node.items[node];
        if (marker >= marking->shape.nodes.count ||
            (!has_finished(marking, marker) && !is_waiting[marker]))
            record(&(struct node_running_event){EVENT_HEAD(EVENT_NODE_RUNNING, node_running_event),
                                                node, work->sequence}
                        .head);
    }
    free(is_waiting);
}
