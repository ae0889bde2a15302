#include "trace/catalog.h"

#include "trace/names.h"

#include <string.h>

#define HAS(array, id) ((id) >= 1 && (id) <= (array)->count)

#define DEFINE_LOOKUP(function, type, array)                                                       \
    const type *function(const struct catalog *catalog, uint32_t id)                               \
    {                                                                                              \
        static const type EMPTY;                                                                   \
        return HAS(&catalog->array, id) ? &catalog->array.items[id - 1] : &EMPTY;                  \
    }

DEFINE_LOOKUP(catalog_module, struct module_event, modules)
DEFINE_LOOKUP(catalog_context, struct context_event, contexts)
DEFINE_LOOKUP(catalog_stream, struct stream_event, streams)
DEFINE_LOOKUP(catalog_site, struct site, sites)
DEFINE_LOOKUP(catalog_graph, struct graph, graphs)
DEFINE_LOOKUP(catalog_kernel, struct kernel, kernels)
static DEFINE_LOOKUP(stored_stack, struct stored_stack, stacks)

const char *catalog_string(const struct catalog *catalog, uint32_t id)
{
    return HAS(&catalog->strings, id) ? catalog->strings.items[id - 1] : "";
}

const char *catalog_kernel_name(const struct catalog *catalog, uint32_t id)
{
    if (!HAS(&catalog->kernels, id))
        return "";
    struct kernel *kernel = &catalog->kernels.items[id - 1];
    if (!kernel->name)
        kernel->name = name_demangled(kernel->mangled);
    return kernel->name;
}

const char *catalog_function(const struct catalog *catalog, uint32_t stack)
{
    return catalog_string(catalog, stored_stack(catalog, stack)->function);
}

const struct context_event *catalog_context_of(const struct catalog *catalog, uint32_t stream)
{
    return catalog_context(catalog, catalog_stream(catalog, stream)->context);
}

bool stream_is_known(const struct catalog *catalog, const struct work_event *work)
{
    return work->stream && catalog_stream(catalog, work->stream)->kind != STREAM_UNKNOWN;
}

uint32_t catalog_kernel_of(const struct catalog *catalog, const struct work_event *work)
{
    const struct site *site = catalog_site(catalog, work->site);
    return site->kind == WORK_LAUNCH ? site->kernel : 0;
}

bool catalog_site_prints(const struct catalog *catalog, const struct site *site)
{
    if (site->kind == WORK_GRAPH)
        return catalog_graph(catalog, site->kernel)->prints;
    return catalog_kernel(catalog, site->kernel)->flags & KERNEL_PRINTS;
}

const struct stored_frames *catalog_frames(const struct catalog *catalog, uint64_t address)
{
    return MAP_FIND(&catalog->frames, address);
}

void catalog_read_stack(const struct catalog *catalog, uint32_t id, struct stack *stack)
{
    const struct stored_stack *chain[LONGEST_STACK_CHAIN + 1];
    size_t length = 0;
    stack->function = stored_stack(catalog, id)->function;
    stack->flags = stored_stack(catalog, id)->flags;
    stack->depth = 0;
    for (; HAS(&catalog->stacks, id); id = chain[length++]->base)
        chain[length] = stored_stack(catalog, id);
    while (length--) {
        const struct stored_stack *step = chain[length];
        uint64_t *own = stack->addresses + step->inner;
        memmove(own + step->own, stack->addresses + stack->depth - step->outer,
                step->outer * sizeof *own);
        for (size_t i = 0; i < step->own; i++)
            own[i] = catalog->addresses.items[step->first + i];
        stack->depth = (size_t)step->inner + step->own + step->outer;
    }
}

static bool add_stack(struct catalog *catalog, const struct stack_event *event)
{
    const struct stored_stack *base = stored_stack(catalog, event->base);
    size_t own = (event_size(&event->head) - sizeof *event) / sizeof event->addresses[0];
    size_t shared = (size_t)event->inner + event->outer;
    if (event->id != catalog->stacks.count + 1 || event->base >= event->id ||
        base->chain >= LONGEST_STACK_CHAIN ||
        shared > (size_t)base->inner + base->own + base->outer || shared + own > MOST_STACK_FRAMES)
        return false;
    struct stored_stack stack = {.function = event->function,
                                 .base = event->base,
                                 .first = (uint32_t)catalog->addresses.count,
                                 .inner = event->inner,
                                 .own = (uint16_t)own,
                                 .outer = event->outer,
                                 .flags = (uint8_t)event->flags,
                                 .chain = (uint8_t)(base->chain + 1)};
    for (size_t i = 0; i < own; i++)
        ARRAY_APPEND(&catalog->addresses, event->addresses[i]);
    ARRAY_APPEND(&catalog->stacks, stack);
    return true;
}

static int by_index_then_newest(const void *left, const void *right)
{
    const struct graph_node_event *a = left, *b = right;
    return a->index != b->index ? (a->index > b->index) - (a->index < b->index)
                                : (a->graph < b->graph) - (a->graph > b->graph);
}

struct graph_nodes catalog_graph_nodes(const struct catalog *catalog, uint32_t id)
{
    struct graph_nodes nodes = {0};
    for (; HAS(&catalog->graphs, id); id = catalog_graph(catalog, id)->definition.base) {
        const struct graph *graph = catalog_graph(catalog, id);
        for (size_t i = 0; i < graph->count; i++)
            ARRAY_APPEND(&nodes.list, catalog->nodes.items[graph->first + i]);
    }
    if (nodes.list.count)
        qsort(nodes.list.items, nodes.list.count, sizeof *nodes.list.items, by_index_then_newest);
    size_t kept = 0;
    int64_t last_index = UNKNOWN;
    FOR_EACH (node, &nodes.list) {
        bool is_current = node->index != last_index;
        last_index = node->index;
        if (is_current && node->site)
            nodes.list.items[kept++] = *node;
    }
    nodes.list.count = kept;
    return nodes;
}

static bool add_graph(struct catalog *catalog, const struct graph_event *event)
{
    if (event->id != catalog->graphs.count + 1 || event->base >= event->id)
        return false;
    struct graph graph = {.definition = *event,
                          .first = (uint32_t)catalog->nodes.count,
                          .prints = catalog_graph(catalog, event->base)->prints};
    ARRAY_APPEND(&catalog->graphs, graph);
    return true;
}

static char *whole_string(struct catalog *catalog, const char *end)
{
    if (!catalog->string_start.length)
        return alloc_string(end);
    text_add(&catalog->string_start, end);
    return text_take(&catalog->string_start);
}

static struct kernel copy_kernel(const struct catalog *catalog, const struct kernel_event *event)
{
    return (struct kernel){.flags = event->flags, .mangled = catalog_string(catalog, event->name)};
}

static bool add_node(struct catalog *catalog, const struct graph_node_event *event)
{
    if (!event->graph || event->graph != catalog->graphs.count)
        return false;
    struct graph *graph = &catalog->graphs.items[event->graph - 1];
    ARRAY_APPEND(&catalog->nodes, *event);
    graph->count++;
    graph->prints |= catalog_site_prints(catalog, catalog_site(catalog, event->site));
    return true;
}

static void add_frame(struct catalog *catalog, const struct frame_event *event)
{
    struct stored_frames *stored =
        MAP_INSERT(&catalog->frames, event->address, struct stored_frames);
    ARRAY_APPEND(&stored->frames, *event);
}

void occasion_set_ranges(struct occasion *occasion, const struct event *event, const char *names,
                         int64_t count)
{
    const char *next = names, *end = (const char *)event + event_size(event);
    occasion->knows_ranges = count != UNKNOWN;
    for (; count > 0 && next < end; count--)
        next += strlen(next) + 1;
    occasion->names.length = 0;
    if (next > names)
        text_add_bytes(&occasion->names, names, (size_t)(next - names));
}

static void add_occasion(struct catalog *catalog, const struct occasion_event *event)
{
    uint64_t key[] = {event->thread, event->time};
    struct occasion *occasion = MAP_INSERT(&catalog->occasions, key, struct occasion);
    occasion->repeat = event->repeat;
    if (!occasion->knows_ranges && (catalog->process.flags & PROCESS_SEES_RANGES))
        occasion_set_ranges(occasion, &event->head, event->names, event->count);
}

struct occasion catalog_occasion(const struct catalog *catalog, uint32_t thread, uint64_t time)
{
    uint64_t key[] = {thread, time};
    const struct occasion *occasion = MAP_FIND(&catalog->occasions, key);
    return occasion ? *occasion : (struct occasion){0};
}

#define AS(type) ((const struct type *)event)
#define ADD_IN_TURN(array, type, ...)                                                              \
    (AS(type)->id == catalog->array.count + 1 && (ARRAY_APPEND(&catalog->array, __VA_ARGS__), true))

bool catalog_add(struct catalog *catalog, const struct event *event)
{
    switch (event->type) {
    case EVENT_PROCESS:
        catalog->process = *AS(process_event);
        return true;
    case EVENT_COMMAND_WORD:
        ARRAY_APPEND(&catalog->command, AS(text_event)->text);
        return true;
    case EVENT_FRAME:
        add_frame(catalog, AS(frame_event));
        return true;
    case EVENT_OCCASION:
        add_occasion(catalog, AS(occasion_event));
        return true;
    case EVENT_GRAPH_NODE:
        return add_node(catalog, AS(graph_node_event));
    case EVENT_STRING:
        return ADD_IN_TURN(strings, string_event, whole_string(catalog, AS(string_event)->text));
    case EVENT_STRING_PIECE:
        text_add(&catalog->string_start, AS(string_event)->text);
        return true;
    case EVENT_MODULE:
        return ADD_IN_TURN(modules, module_event, *AS(module_event));
    case EVENT_STACK:
        return add_stack(catalog, AS(stack_event));
    case EVENT_KERNEL:
        return ADD_IN_TURN(kernels, kernel_event, copy_kernel(catalog, AS(kernel_event)));
    case EVENT_CONTEXT:
        return ADD_IN_TURN(contexts, context_event, *AS(context_event));
    case EVENT_STREAM:
        return ADD_IN_TURN(streams, stream_event, *AS(stream_event));
    case EVENT_SITE:
        return ADD_IN_TURN(sites, site_event, AS(site_event)->site);
    case EVENT_GRAPH:
        return add_graph(catalog, AS(graph_event));
    default:
        return true;
    }
}

static uint32_t add_string(struct catalog *catalog, const char *text)
{
    ARRAY_APPEND(&catalog->strings, alloc_string(text));
    return (uint32_t)catalog->strings.count;
}

uint32_t catalog_add_place(struct catalog *catalog, const char *function, const char *file,
                           uint32_t line)
{
    /* Like a Python frame, it is defined by its frame event alone. Those count up from 1. */
    uint64_t address = (uint64_t)PYTHON_MODULE << ADDRESS_MODULE_SHIFT |
                       (ADDRESS_PYTHON_ENTRY - 1 - catalog->stacks.count);
    struct frame_event frame = {
        .line = line, .address = address, .function = add_string(catalog, function)};
    frame.file = add_string(catalog, file);
    add_frame(catalog, &frame);
    ARRAY_APPEND(
        &catalog->stacks,
        (struct stored_stack){.first = (uint32_t)catalog->addresses.count, .own = 1, .chain = 1});
    ARRAY_APPEND(&catalog->addresses, address);
    return (uint32_t)catalog->stacks.count;
}

void catalog_free(struct catalog *catalog)
{
    FOR_EACH (string, &catalog->strings)
        free(*string);
    FOR_EACH (kernel, &catalog->kernels)
        free(kernel->name);
    MAP_FOR_EACH (struct stored_frames, stored, &catalog->frames)
        ARRAY_FREE(&stored->frames);
    map_clear(&catalog->frames);
    MAP_FOR_EACH (struct occasion, occasion, &catalog->occasions)
        text_free(&occasion->names);
    map_clear(&catalog->occasions);
    ARRAY_FREE(&catalog->strings);
    ARRAY_FREE(&catalog->command);
    ARRAY_FREE(&catalog->modules);
    ARRAY_FREE(&catalog->stacks);
    ARRAY_FREE(&catalog->kernels);
    ARRAY_FREE(&catalog->contexts);
    ARRAY_FREE(&catalog->streams);
    ARRAY_FREE(&catalog->sites);
    ARRAY_FREE(&catalog->graphs);
    ARRAY_FREE(&catalog->addresses);
    ARRAY_FREE(&catalog->nodes);
    text_free(&catalog->string_start);
}
