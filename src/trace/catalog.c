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
DEFINE_LOOKUP(catalog_stack, struct stack, stacks)
DEFINE_LOOKUP(catalog_context, struct context_event, contexts)
DEFINE_LOOKUP(catalog_stream, struct stream_event, streams)
DEFINE_LOOKUP(catalog_site, struct site, sites)
DEFINE_LOOKUP(catalog_graph, struct graph, graphs)
DEFINE_LOOKUP(catalog_kernel, struct kernel, kernels)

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
    return catalog_string(catalog, catalog_stack(catalog, stack)->function);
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

static struct stack copy_stack(const struct stack_event *event)
{
    size_t bytes = event_size(&event->head) - sizeof *event;
    return (struct stack){
        .function = event->function,
        .flags = event->flags,
        .depth = bytes / sizeof event->addresses[0],
        .addresses = memcpy(alloc_zeroed(bytes), event->addresses, bytes),
    };
}

static struct kernel copy_kernel(const struct catalog *catalog, const struct kernel_event *event)
{
    return (struct kernel){.flags = event->flags, .mangled = catalog_string(catalog, event->name)};
}

static bool add_node(struct catalog *catalog, const struct graph_node_event *event)
{
    if (!HAS(&catalog->graphs, event->graph))
        return false;
    struct graph *graph = &catalog->graphs.items[event->graph - 1];
    ARRAY_APPEND(&graph->nodes, *event);
    graph->prints |= catalog_site_prints(catalog, catalog_site(catalog, event->site));
    return true;
}

static void add_frame(struct catalog *catalog, const struct frame_event *event)
{
    struct stored_frames *stored =
        MAP_INSERT(&catalog->frames, event->address, struct stored_frames);
    ARRAY_APPEND(&stored->frames, *event);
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
    case EVENT_GRAPH_NODE:
        return add_node(catalog, AS(graph_node_event));
    case EVENT_STRING:
        return ADD_IN_TURN(strings, string_event, alloc_string(AS(string_event)->text));
    case EVENT_MODULE:
        return ADD_IN_TURN(modules, module_event, *AS(module_event));
    case EVENT_STACK:
        return ADD_IN_TURN(stacks, stack_event, copy_stack(AS(stack_event)));
    case EVENT_KERNEL:
        return ADD_IN_TURN(kernels, kernel_event, copy_kernel(catalog, AS(kernel_event)));
    case EVENT_CONTEXT:
        return ADD_IN_TURN(contexts, context_event, *AS(context_event));
    case EVENT_STREAM:
        return ADD_IN_TURN(streams, stream_event, *AS(stream_event));
    case EVENT_SITE:
        return ADD_IN_TURN(sites, site_event, AS(site_event)->site);
    case EVENT_GRAPH:
        return ADD_IN_TURN(graphs, graph_event, (struct graph){.definition = *AS(graph_event)});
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
    uint64_t *address = alloc_zeroed(sizeof *address);
    *address = (uint64_t)PYTHON_MODULE << ADDRESS_MODULE_SHIFT |
               (ADDRESS_PYTHON_ENTRY - 1 - catalog->stacks.count);
    struct frame_event frame = {
        .line = line, .address = *address, .function = add_string(catalog, function)};
    frame.file = add_string(catalog, file);
    add_frame(catalog, &frame);
    ARRAY_APPEND(&catalog->stacks, (struct stack){.depth = 1, .addresses = address});
    return (uint32_t)catalog->stacks.count;
}

void catalog_free(struct catalog *catalog)
{
    FOR_EACH (string, &catalog->strings)
        free(*string);
    FOR_EACH (stack, &catalog->stacks)
        free(stack->addresses);
    FOR_EACH (kernel, &catalog->kernels)
        free(kernel->name);
    FOR_EACH (graph, &catalog->graphs)
        ARRAY_FREE(&graph->nodes);
    MAP_FOR_EACH (struct stored_frames, stored, &catalog->frames)
        ARRAY_FREE(&stored->frames);
    map_clear(&catalog->frames);
    ARRAY_FREE(&catalog->strings);
    ARRAY_FREE(&catalog->command);
    ARRAY_FREE(&catalog->modules);
    ARRAY_FREE(&catalog->stacks);
    ARRAY_FREE(&catalog->kernels);
    ARRAY_FREE(&catalog->contexts);
    ARRAY_FREE(&catalog->streams);
    ARRAY_FREE(&catalog->sites);
    ARRAY_FREE(&catalog->graphs);
}
