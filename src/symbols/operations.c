#include "symbols/operations.h"

#include "symbols/libraries.h"

enum {
    FRAMES_WITHOUT_OWN = 6
};

/* Frames, from the innermost up to `end`. */
struct inner {
    const struct view *view;
    struct frame *first, *end;
};

static struct frame *mark(struct frame *frame)
{
    if (frame)
        frame->explains = true;
    return frame;
}

/* An operator calls others in turn, so the outermost is the one that the program asked for. */
static struct frame *outermost_native(struct inner inner, enum glob_list list)
{
    struct frame *found = NULL;
    for (struct frame *frame = inner.first; frame < inner.end && !frame->python; frame++)
        found = belongs(inner.view->symbols, list, frame->function) ? frame : found;
    return found;
}

static bool is_generated(const struct view *view, const struct frame *frame)
{
    return belongs(view->symbols, IS_GENERATED_PATH, frame->file);
}

static bool is_module(const struct view *view, const struct frame *frame)
{
    (void)view;
    return (strcmp(frame->function, "forward") == 0 || ends_with(frame->function, ".forward")) &&
           (!strstr(frame->file, "/torch/") || strstr(frame->file, "/torch/nn/modules/"));
}

static bool is_model(const struct view *view, const struct frame *frame)
{
    return is_module(view, frame) && !strstr(frame->file, "/torch/");
}

static struct frame *innermost_python(struct inner inner,
                                      bool (*is)(const struct view *, const struct frame *))
{
    for (struct frame *frame = inner.first; frame < inner.end; frame++)
        if (frame->python && is(inner.view, frame))
            return frame;
    return NULL;
}

/* A frame without a name or a line says little, so those are a last resort. */
static void mark_without_own(struct inner inner, bool has_marks)
{
    size_t marked = has_marks ? FRAMES_WITHOUT_OWN : 0;
    struct frame *outermost_python = NULL;
    for (struct frame *frame = inner.first; frame < inner.end; frame++)
        outermost_python = frame->python ? frame : outermost_python;
    for (struct frame *frame = inner.first; frame < inner.end; frame++)
        if ((outermost_python ? frame->python : *frame->function) && marked++ < FRAMES_WITHOUT_OWN)
            mark(frame);
    for (struct frame *frame = inner.first;
         !marked && frame < inner.end && frame < inner.first + FRAMES_WITHOUT_OWN; frame++)
        mark(frame);
    mark(outermost_python);
}

void mark_operation(const struct view *view, struct frames *frames)
{
    if (!frames->list.count)
        return;
    struct inner inner = {view, frames->list.items, frames->list.items};
    struct frame *end = inner.first + frames->list.count;
    while (inner.end < end && !inner.end->own)
        inner.end++;
    struct frame *node = mark(outermost_native(inner, IS_BACKWARD_NODE));
    bool has_marks = mark(outermost_native(inner, IS_OPERATOR)) || node ||
                     mark(outermost_native(inner, IS_LIBRARY_ENTRY));
    has_marks |= !!mark(innermost_python(inner, is_generated));
    has_marks |= !!mark(innermost_python(inner, is_module));
    mark(innermost_python(inner, is_model));
    if (inner.end == end)
        mark_without_own(inner, has_marks);
    else if (inner.end > inner.first && !inner.end->python && *inner.end[-1].function)
        mark(inner.end - 1);
}
