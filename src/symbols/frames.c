#include "symbols/frames.h"

#include "base/text.h"
#include "symbols/libraries.h"
#include "trace/names.h"

#include <string.h>

static uint32_t module_of(uint64_t address)
{
    return (uint32_t)(address >> ADDRESS_MODULE_SHIFT);
}

static const char *module_path(const struct catalog *catalog, uint64_t address)
{
    return catalog_string(catalog, catalog_module(catalog, module_of(address))->path);
}

const struct positions *resolve_address(const struct view *view, uint64_t address)
{
    if (module_of(address) == PYTHON_MODULE ||
        belongs(view->symbols, IS_CUDA_MODULE, module_path(view->catalog, address)))
        return NULL;
    const struct module_event *module = catalog_module(view->catalog, module_of(address));
    return symbols_resolve(view->symbols, catalog_string(view->catalog, module->path),
                           catalog_string(view->catalog, module->build_id),
                           address & ADDRESS_OFFSET_MASK);
}

static void add_frame(struct frames *frames, const struct view *view, struct frame frame,
                      const char *function, const char *file, uint32_t line)
{
    frame.function = function;
    frame.file = file;
    frame.line = line;
    frame.own = !belongs(view->symbols, IS_FRAMEWORK_PATH, file) &&
                !belongs(view->symbols, IS_FRAMEWORK_PATH, frame.module) &&
                !belongs(view->symbols, IS_LIBRARY_FUNCTION, function) && (*file || *frame.module);
    ARRAY_APPEND(&frames->list, frame);
}

void frames_add_place(struct frames *frames, const struct view *view, const char *function,
                      const char *file, uint32_t line)
{
    add_frame(frames, view, (struct frame){.module = "", .on_device = true}, function, file, line);
}

/* Positions that the trace stores come first: the binary may since have changed or gone. */
static void add_address(struct frames *frames, const struct view *view, uint64_t address)
{
    const struct catalog *catalog = view->catalog;
    struct frame frame = {.module = module_path(catalog, address),
                          .offset = address & ADDRESS_OFFSET_MASK,
                          .python = module_of(address) == PYTHON_MODULE};
    const struct stored_frames *stored =
        catalog_frames(catalog, frame.python ? address & ~ADDRESS_PYTHON_ENTRY : address);
    if (stored) {
        FOR_EACH (event, &stored->frames)
            add_frame(frames, view, frame, catalog_string(catalog, event->function),
                      catalog_string(catalog, event->file), event->line);
        return;
    }
    const struct positions *positions = resolve_address(view, address);
    for (size_t i = 0; positions && i < positions->list.count; i++) {
        const struct position *position = &positions->list.items[i];
        add_frame(frames, view, frame, position->function, position->file, position->line);
    }
}

/* Adds the Python frames of one native call of the interpreter. Returns the next index. */
static size_t add_python_run(struct frames *frames, const struct view *view,
                             const struct stack *stack, size_t next)
{
    while (next < stack->depth) {
        uint64_t address = stack->addresses[next++];
        add_address(frames, view, address);
        if (address & ADDRESS_PYTHON_ENTRY)
            break;
    }
    return next;
}

static bool is_named(const struct frame *frame, const char *identifier)
{
    char *own = name_identifier(frame->function);
    bool same = *own && strcmp(own, identifier) == 0;
    free(own);
    return same;
}

/* The function itself, a template that wraps it, or its per-thread-stream twin. */
static bool is_the_call(const char *function, const char *called)
{
    const char *rest = starts_with(function, called) ? function + strlen(called) : "-";
    return !*rest || *rest == '<' || starts_with(rest, "_pt") || starts_with(rest, "_v");
}

static bool is_inside_cuda(const struct view *view, const struct frame *frame, const char *called,
                           const struct frame *callee)
{
    /* Without debug information, the header's wrappers are known only by their names. */
    bool launch_wrapper =
        starts_with(called, "cudaLaunch") && is_named(frame, "cudaLaunchKernelEx");
    bool runtime_entry = callee && starts_with(callee->function, "libcudart_static_") &&
                         starts_with(frame->function, "cuda");
    return belongs(view->symbols, IS_CUDA_FUNCTION, frame->function) ||
           belongs(view->symbols, IS_CUDA_HEADER, frame->file) ||
           belongs(view->symbols, IS_C_LIBRARY, frame->module) ||
           is_the_call(frame->function, called) || launch_wrapper || runtime_entry;
}

/* nvcc gives each kernel a host function of the same name, which calls a stub that has the name
 * inside its own. Either may have been inlined. */
static bool is_host_twin(const struct frame *frame, const struct frame *callee, const char *kernel)
{
    char *own = name_identifier(frame->function), *launched = name_identifier(kernel);
    char *mangled = alloc_format("%zu%s", strlen(own), own), *plain = alloc_format("stub_%s<", own);
    bool is_stub = callee && strstr(callee->function, "__device_stub_");
    bool same =
        *own && (strcmp(own, launched) == 0 || (is_stub && (strstr(callee->function, mangled) ||
                                                            strstr(callee->function, plain))));
    free(plain);
    free(mangled);
    free(launched);
    free(own);
    return same && !frame->python;
}

static void hide_cuda(struct frames *frames, const struct view *view, const char *called,
                      const char *kernel)
{
    struct frame *list = frames->list.items;
    size_t hidden = 0;
    while (hidden < frames->list.count && *called &&
           is_inside_cuda(view, &list[hidden], called, hidden ? &list[hidden - 1] : NULL))
        hidden++;
    if (hidden < frames->list.count && starts_with(called, "cuda") &&
        is_host_twin(&list[hidden], hidden ? &list[hidden - 1] : NULL, kernel))
        hidden++;
    ARRAY_DROP_FIRST(&frames->list, hidden);
}

static void hide_startup(struct frames *frames, const struct view *view)
{
    while (frames->list.count > 1) {
        const struct frame *last = ARRAY_LAST(&frames->list);
        bool entry_point =
            strcmp(last->function, "_start") == 0 ||
            (!*last->function && belongs(view->symbols, IS_C_LIBRARY, last[-1].module));
        if (!entry_point && !belongs(view->symbols, IS_C_LIBRARY, last->module))
            break;
        frames->list.count--;
    }
}

enum frame_search {
    ALL_FRAMES,
    NEAREST_IN_OWN_MODULES /* stops soon after the first frames of the user's own */
};

/* nvcc's stubs look like the user's frames until they are hidden. */
static bool has_enough_own_frames(const struct frames *frames)
{
    enum {
        ENOUGH = 6
    };
    size_t own = 0;
    FOR_EACH (frame, &frames->list)
        own += frame->own;
    return own >= ENOUGH;
}

/* Generated code has the file name <string>, and so has that of `python -c`. */
static void adopt_command_line(struct frames *frames)
{
    if (innermost_own_frame(frames).own)
        return;
    for (size_t i = frames->list.count; i-- > 0;) {
        struct frame *frame = &frames->list.items[i];
        if (frame->python && !(frame->own = strcmp(frame->file, "<string>") == 0))
            return;
    }
}

static struct frames collect(const struct view *view, uint32_t id, uint32_t kernel,
                             enum frame_search search)
{
    struct stack stack;
    catalog_read_stack(view->catalog, id, &stack);
    struct frames frames = {.cut = stack.flags & STACK_CUT,
                            .python_is_waiting = stack.flags & STACK_WAITING_PYTHON};
    size_t native = 0;
    while (native < stack.depth && module_of(stack.addresses[native]) != PYTHON_MODULE)
        native++;

    size_t python = native;
    for (size_t i = 0; i < native; i++) {
        if (search == NEAREST_IN_OWN_MODULES && native == stack.depth &&
            has_enough_own_frames(&frames))
            break;
        const char *module = module_path(view->catalog, stack.addresses[i]);
        if (belongs(view->symbols, IS_CUDA_MODULE, module) ||
            (search != ALL_FRAMES && belongs(view->symbols, IS_FRAMEWORK_PATH, module)))
            continue;
        size_t before = frames.list.count;
        add_address(&frames, view, stack.addresses[i]);
        if (python < stack.depth && !frames.python_is_waiting && frames.list.count > before &&
            starts_with(ARRAY_LAST(&frames.list)->function, "_PyEval_EvalFrameDefault")) {
            frames.list.count = before;
            python = add_python_run(&frames, view, &stack, python);
        }
    }
    hide_startup(&frames, view);
    while (python < stack.depth)
        python = add_python_run(&frames, view, &stack, python);
    hide_cuda(&frames, view, catalog_function(view->catalog, id),
              catalog_kernel_name(view->catalog, kernel));
    adopt_command_line(&frames);
    return frames;
}

struct frames frames_of(const struct view *view, uint32_t stack, uint32_t kernel)
{
    return collect(view, stack, kernel, ALL_FRAMES);
}

struct frames frames_of_work(const struct view *view, const struct work_event *work)
{
    return frames_of(view, catalog_site(view->catalog, work->site)->stack,
                     catalog_kernel_of(view->catalog, work));
}

struct frame innermost_own_frame(const struct frames *frames)
{
    FOR_EACH (frame, &frames->list)
        if (frame->own)
            return *frame;
    return frames->list.count ? frames->list.items[0] : (struct frame){0};
}

struct frame call_site_of(const struct view *view, uint32_t stack, uint32_t kernel)
{
    /* A framework's libraries are large, so their symbols are read only as a last resort. */
    struct frames frames = collect(view, stack, kernel, NEAREST_IN_OWN_MODULES);
    struct frame site = innermost_own_frame(&frames);
    if (!site.own) {
        ARRAY_FREE(&frames.list);
        frames = collect(view, stack, kernel, ALL_FRAMES);
        site = innermost_own_frame(&frames);
    }
    ARRAY_FREE(&frames.list);
    return site;
}
