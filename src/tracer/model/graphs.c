#include "tracer/model/graphs.h"

#include "base/map.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/journal.h"
#include "tracer/model/doubt.h"
#include "tracer/model/graph_shape.h"

#include <string.h>

/* How to read a graph's markers. It outlasts the executable graph, whose replay may still run. */
struct marking {
    struct context *context;
    struct marker_slot slots;
    struct graph_shape shape;
};

struct node_marker {
    size_t index, marker;
};

struct marked_graph {
    const struct marking *marking;
    ARRAY(struct node_marker) nodes; /* those that run */
};

struct executable {
    struct graph_event definition; /* of the version that was last launched */
    struct graph_replay replay;
    struct nodes nodes;
    bool has_changed;
    uint32_t first_unchanged_replay; /* the first that ran the nodes as they are */
    const struct marking *marking;
    ARRAY(struct graph_node_event) recorded; /* by index, as that version has them */
    size_t changes;                          /* since a version that has no base */
    struct id_table versions;                /* its nodes -> graph */
};

static struct lock lock = LOCK(RANK_OWNER);
static struct {
    struct map executables;            /* CUgraphExec -> struct executable */
    struct id_table contents;          /* nodes -> the first graph that had them */
    struct map markings;               /* slots and a shape -> struct marking */
    ARRAY(struct marked_graph) marked; /* from 1 */
    struct id_table marked_ids;
    uint32_t last_number, last_id;
} graphs GUARDED_BY(lock);

/* `shape` is that of the graph's nodes, so that a program's updates share their markings. */
static const struct marking *marking_for(struct context *context, struct marker_slot slots,
                                         CUgraph graph, uint64_t shape)
{
    lock_take(&lock);
    uint64_t key[] = {context->id, slots.device, shape, shape ? 0 : map_count(&graphs.markings)};
    struct marking *marking = MAP_INSERT(&graphs.markings, key, struct marking);
    lock_release(&lock);
    if (!marking->context)
        *marking = (struct marking){context, slots, graph_shape_of(graph)};
    return marking;
}

void graph_destroyed(CUgraphExec handle)
{
    lock_take(&lock);
    struct executable *executable = MAP_FIND(&graphs.executables, handle);
    if (executable) {
        graph_nodes_free(&executable->nodes);
        ARRAY_FREE(&executable->recorded);
        id_table_clear(&executable->versions);
        map_remove(&graphs.executables, executable);
    }
    lock_release(&lock);
}

void graph_instantiated(CUgraphExec handle, CUgraph graph, uint32_t stack, struct context *context,
                        struct marker_slot slots)
{
    struct executable made = {.nodes = graph_nodes_of(graph, true, NO_MARKER), .has_changed = true};
    if (slots.host)
        made.marking = marking_for(context, slots, graph, made.nodes.list.items->shape);
    uint32_t markers = made.marking                            ? GRAPH_MARKED
                       : tracer_options.markers == MARKERS_ALL ? GRAPH_REFUSED_MARKERS
                                                               : GRAPH_UNMARKED;

    /* A context's end destroys its graphs without a call, and the handle may be used again. */
    graph_destroyed(handle);
    lock_take(&lock);
    made.definition = (struct graph_event){EVENT_HEAD(EVENT_GRAPH, graph_event), 0,
                                           ++graphs.last_number, stack, markers};
    *MAP_INSERT(&graphs.executables, handle, struct executable) = made;
    lock_release(&lock);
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
    for (size_t i = 0; i < old_count; i++)
        arguments_free(&old[i].work.arguments);
    for (struct node *outer = nodes->list.items; outer < old; outer++)
        if (outer + outer->descendants >= old)
            outer->descendants += count - old_count;
    size_t later = nodes->list.count - index - old_count;
    ARRAY_PAD(&nodes->list, index + count + later, (struct node){0});
    old = nodes->list.items + index;
    memmove(old + count, old + old_count, later * sizeof *old);
    memcpy(old, fresh->list.items, count * sizeof *old);
    nodes->list.count = index + count + later;
    executable->has_changed = true;
    ARRAY_FREE(&fresh->list);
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

void graph_updated(CUgraphExec handle, CUgraph graph)
{
    struct nodes fresh = graph_nodes_of(graph, true, NO_MARKER);
    lock_take(&lock);
    struct executable *executable = MAP_FIND(&graphs.executables, handle);
    const struct marking *marking = executable ? executable->marking : NULL;
    lock_release(&lock);
    if (marking)
        marking = marking_for(marking->context, marking->slots, graph, fresh.list.items->shape);

    lock_take(&lock);
    if ((executable = MAP_FIND(&graphs.executables, handle))) {
        executable->marking = marking;
        replace(executable, 0, &fresh);
    }
    lock_release(&lock);
    graph_nodes_free(&fresh);
}

void graph_child_swapped(CUgraphExec handle, CUgraphNode node, CUgraph child)
{
    struct nodes fresh = graph_nodes_of(child, false, NO_MARKER);
    lock_take(&lock);
    struct executable *executable = MAP_FIND(&graphs.executables, handle);
    if (executable) {
        size_t index = place_for(executable, node);
        FOR_EACH (inner, &fresh.list)
            inner->marker = executable->nodes.list.items[index].marker;
        replace(executable, index, &fresh);
    }
    lock_release(&lock);
    graph_nodes_free(&fresh);
}

void graph_node_changed(CUgraphExec handle, CUgraphNode node, struct node_work work)
{
    lock_take(&lock);
    struct executable *executable = MAP_FIND(&graphs.executables, handle);
    if (executable) {
        size_t index = place_for(executable, node);
        struct node_work old = executable->nodes.list.items[index].work;
        executable->nodes.list.items[index].work = work;
        executable->has_changed = true;
        work = old;
    }
    arguments_free(&work.arguments);
    lock_release(&lock);
}

void graph_node_switched(CUgraphExec handle, CUgraphNode node, bool is_disabled)
{
    lock_take(&lock);
    struct executable *executable = MAP_FIND(&graphs.executables, handle);
    size_t index = executable ? index_of(executable, node) : 0;
    if (index) {
        executable->nodes.list.items[index].is_disabled = is_disabled;
        executable->has_changed = true;
    }
    lock_release(&lock);
}

static bool runs(const struct node *node)
{
    return node->work.event.site && !node->is_disabled;
}

/* The caller frees them. Those that do not run are zeroed. */
static struct graph_node_event *current_nodes(const struct executable *executable)
{
    const struct node *nodes = executable->nodes.list.items;
    struct graph_node_event *events = alloc_zeroed(executable->nodes.list.count * sizeof *events);
    for (size_t i = 0; i < executable->nodes.list.count; i++)
        if (runs(&nodes[i]))
            events[i] = nodes[i].work.event;
    return events;
}

static bool nodes_differ(const struct graph_node_event *a, const struct graph_node_event *b)
{
    return a->site != b->site || !dims_are_equal(a->grid, b->grid) ||
           a->shared_bytes != b->shared_bytes;
}

/* A version without a base follows enough changes, so a reader never goes far back. `twin` is a
 * graph with the very same nodes, or 0. */
static uint32_t record_version(struct executable *executable, const struct graph_node_event *nodes,
                               uint32_t twin) NEEDS(lock)
{
    size_t count = executable->nodes.list.count;
    bool builds_on_last = executable->recorded.count == count && executable->changes < count;
    struct graph_event definition = executable->definition;
    definition.base = twin ? twin : builds_on_last ? definition.id : 0;
    definition.id = ++graphs.last_id;
    record(&definition.head);

    executable->changes = definition.base ? executable->changes : 0;
    for (uint32_t i = 0; !twin && i < count; i++) {
        if (!(definition.base ? nodes_differ(&nodes[i], &executable->recorded.items[i])
                              : nodes[i].site != 0))
            continue;
        record(&(struct graph_node_event){EVENT_HEAD(EVENT_GRAPH_NODE, graph_node_event),
                                          definition.id, nodes[i].site, nodes[i].grid,
                                          nodes[i].shared_bytes, i}
                    .head);
        executable->changes += definition.base != 0;
    }
    return definition.id;
}

/* Some programs update a graph before every replay, or make it anew, mostly to shapes that it has
 * had before. */
static uint32_t version_of(struct executable *executable) NEEDS(lock)
{
    size_t count = executable->nodes.list.count;
    struct graph_node_event *nodes = current_nodes(executable);
    struct digest key = digest_of(nodes, count * sizeof *nodes);
    uint32_t *id = id_cache_insert(&executable->versions, key),
             *twin = id_cache_insert(&graphs.contents, key);
    if (!*id)
        *id = record_version(executable, nodes, *twin);
    *twin = *twin ? *twin : *id;
    free(executable->recorded.items);
    executable->recorded.items = nodes;
    executable->recorded.count = executable->recorded.capacity = count;
    return executable->definition.id = *id;
}

static uint32_t marked_graph_of(const struct executable *executable) NEEDS(lock)
{
    struct marked_graph marked = {executable->marking};
    for (size_t i = 0; i < executable->nodes.list.count; i++)
        if (runs(&executable->nodes.list.items[i]))
            ARRAY_APPEND(&marked.nodes,
                         (struct node_marker){i, executable->nodes.list.items[i].marker});
    struct digest key =
        digest_of(marked.nodes.items, marked.nodes.count * sizeof *marked.nodes.items);
    uint64_t whole[] = {key.low, key.high, (uintptr_t)marked.marking};
    uint32_t *id = id_table_insert(&graphs.marked_ids, digest_of(whole, sizeof whole));
    if (*id) {
        ARRAY_FREE(&marked.nodes);
        return *id;
    }
    ARRAY_APPEND(&graphs.marked, marked);
    return *id = (uint32_t)graphs.marked.count;
}

static void describe_replays(struct executable *executable) NEEDS(lock)
{
    struct graph_replay replay = {.graph = version_of(executable),
                                  .executable = executable->definition.number,
                                  .number = executable->replay.number,
                                  .marked_graph =
                                      executable->marking ? marked_graph_of(executable) : 0};
    FOR_EACH (node, &executable->nodes.list) {
        if (!runs(node))
            continue;
        replay.nodes += executable->marking ? 2 : 1;
        replay.prints |= node->work.prints;
        replay.may_wait_outside |= work_may_wait_outside(node->work.kind);
    }
    executable->replay = replay;
    executable->has_changed = false;
    executable->first_unchanged_replay = replay.number + 1;
}

struct graph_replay graph_launched(CUgraphExec handle)
{
    struct graph_replay replay = {0};
    lock_take(&lock);
    struct executable *executable = MAP_FIND(&graphs.executables, handle);
    if (executable) {
        if (executable->has_changed)
            describe_replays(executable);
        executable->replay.number++;
        replay = executable->replay;
    }
    lock_release(&lock);
    if (!executable)
        doubt_model();
    return replay;
}

void graph_record_running_nodes(const struct queued_work *queued)
{
    if (!queued->marked_graph)
        return;
    lock_take(&lock);
    struct marked_graph marked = graphs.marked.items[queued->marked_graph - 1];
    lock_release(&lock);
    const struct marking *marking = marked.marking;
    size_t count = marking->shape.nodes.count;
    uint32_t *has_finished = marking->context->destroyed
                                 ? NULL
                                 : markers_copy(&marking->context->markers, marking->slots, count);
    if (!has_finished)
        return;
    bool *is_waiting = alloc_zeroed(count);
    FOR_EACH (edge, &marking->shape.edges)
        is_waiting[edge->to] |= !has_finished[edge->from];
    FOR_EACH (node, &marked.nodes)
        if (node->marker >= count || (!has_finished[node->marker] && !is_waiting[node->marker]))
            record(&(struct node_running_event){EVENT_HEAD(EVENT_NODE_RUNNING, node_running_event),
                                                (uint32_t)node->index, queued->work.sequence}
                        .head);
    free(is_waiting);
    free(has_finished);
}

static void copy_arguments(const struct executable *executable, uint64_t sequence,
                           struct argument_list *list)
{
    FOR_EACH (node, &executable->nodes.list) {
        const struct arguments *arguments = arguments_after(&node->work.arguments, NULL);
        if (!runs(node) || !arguments)
            continue;
        struct arguments *copy = arguments_copy(list, arguments);
        copy->sequence = sequence;
        copy->node = (uint32_t)(node - executable->nodes.list.items);
    }
}

void graph_copy_current_arguments(CUgraphExec handle, struct argument_list *list)
{
    lock_take(&lock);
    const struct executable *executable = MAP_FIND(&graphs.executables, handle);
    if (executable)
        copy_arguments(executable, 0, list);
    lock_release(&lock);
}

void graph_copy_arguments(const struct queued_work *queued, struct argument_list *list)
{
    if (!queued->executable)
        return;
    lock_take(&lock);
    MAP_FOR_EACH (struct executable, executable, &graphs.executables)
        if (executable->definition.number == queued->executable && !executable->has_changed &&
            queued->work.replay >= executable->first_unchanged_replay)
            copy_arguments(executable, queued->work.sequence, list);
    lock_release(&lock);
}
