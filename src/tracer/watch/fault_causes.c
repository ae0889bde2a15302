#include "tracer/watch/fault_causes.h"

#include "trace/bearing.h"
#include "tracer/checks/checks.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/code.h"
#include "tracer/model/memory_index.h"
#include "tracer/watch/driver_faults.h"

enum {
    MOST_INNER_POINTERS = 8, /* of one launch */
    MOST_EVENTS = 2048
};

struct pointer {
    struct argument_event event;
    struct bearing bearing;
};

/* What one launch or node was given. */
struct described {
    ARRAY(struct pointer) arguments, inner;
    bool bears; /* one of them may explain the fault */
};

struct survey {
    struct memory_index index;
    struct access_event access;
    size_t events;
};

static struct bearing weigh(const struct survey *survey, const struct pointer_facts *facts,
                            struct described *described)
{
    struct bearing bearing = bearing_of(&survey->access, facts, 0);
    described->bears |= bearing.relation > RELATION_FAR || facts->freed_stack;
    return bearing;
}

/* The other words may be users' data. */
static void look_inside(const struct survey *survey, struct argument_event argument,
                        const uint64_t *words, struct described *described)
{
    size_t count = argument.size / sizeof *words;
    for (size_t i = 0; i < count; i++) {
        struct pointer inner = {argument};
        inner.event.head.type = EVENT_INNER_POINTER;
        inner.event.offset = (uint32_t)(i * sizeof *words);
        if (!words[i] && survey->access.memory.kind != MEMORY_NULL)
            continue;
        inner.event.value = memory_describe(&survey->index, words[i], argument.sequence);
        inner.bearing = weigh(survey, &inner.event.value, described);
        if (inner.bearing.relation || inner.event.value.freed_stack)
            ARRAY_APPEND(&described->inner, inner);
    }
}

static struct described describe(const struct survey *survey, const struct arguments *arguments)
{
    struct described described = {0};
    for (uint32_t i = 0; i < arguments->count; i++) {
        struct parameter parameter = arguments->kernel->parameters[i];
        struct argument_event event = {EVENT_HEAD(EVENT_ARGUMENT, argument_event), i,
                                       arguments->sequence, .size = parameter.size,
                                       .node = arguments->node};
        const char *value = (const char *)arguments->words + parameter.offset;
        if (parameter.size <= sizeof(uint64_t))
            memcpy(&event.value.address, value, parameter.size);
        else if (parameter.offset % sizeof(uint64_t) == 0)
            look_inside(survey, event, (const uint64_t *)value, &described);
        if (parameter.size == sizeof(uint64_t)) {
            event.value = memory_describe(&survey->index, event.value.address, event.sequence);
            weigh(survey, &event.value, &described);
        }
        ARRAY_APPEND(&described.arguments, (struct pointer){event});
    }
    return described;
}

static int by_what_it_says(const void *left, const void *right)
{
    const struct pointer *a = left, *b = right;
    struct bearing freed = {RELATION_FAR};
    struct bearing first = a->bearing.relation ? a->bearing : freed;
    struct bearing second = b->bearing.relation ? b->bearing : freed;
    int order = bearing_says_more(second, first) - bearing_says_more(first, second);
    return order                              ? order
           : a->event.index != b->event.index ? (int)a->event.index - (int)b->event.index
                                              : (int)a->event.offset - (int)b->event.offset;
}

static void record_described(struct survey *survey, struct described *described)
{
    if (described->inner.count)
        qsort(described->inner.items, described->inner.count, sizeof(struct pointer),
              by_what_it_says);
    if (described->inner.count > MOST_INNER_POINTERS)
        described->inner.count = MOST_INNER_POINTERS;
    survey->events += described->arguments.count + described->inner.count;
    FOR_EACH (argument, &described->arguments)
        record(&argument->event.head);
    FOR_EACH (inner, &described->inner)
        record(&inner->event.head);
}

/* A graph can have far more nodes than there is room for, so those that bear on the fault lead. */
static void record_arguments(struct survey *survey, const struct argument_list *list, bool bearing)
{
    FOR_EACH_ARGUMENTS (arguments, list) {
        if (survey->events >= MOST_EVENTS)
            return;
        struct described described = describe(survey, arguments);
        if (described.bears == bearing)
            record_described(survey, &described);
        ARRAY_FREE(&described.arguments);
        ARRAY_FREE(&described.inner);
    }
}

static void record_instruction(uint64_t address)
{
    struct code_position position = code_find(address);
    if (!position.place.entry)
        return;
    record(&(struct instruction_event){
        EVENT_HEAD(EVENT_INSTRUCTION, instruction_event), position.place.kernel,
        (uint32_t)(address - position.place.entry), position.place.static_shared}
                .head);
    FOR_EACH (line, &position.lines.list) {
        struct frame_event frame = {EVENT_HEAD(EVENT_DEVICE_FRAME, frame_event), line->line};
        frame.function = record_string(line->function);
        frame.file = record_string(line->file);
        record(&frame.head);
    }
    positions_free(&position.lines);
}

void record_causes(const struct context *context, int error, const struct argument_list *arguments,
                   uint64_t sequence)
{
    struct fault_record fault = driver_fault(error);
    struct survey survey = {memory_index_make(),
                            {EVENT_HEAD(EVENT_ACCESS, access_event), fault.kind, fault.space,
                             fault.granularity, context ? context->heap_limit : 0}};
    if (fault.space == SPACE_GLOBAL)
        survey.access.memory =
            memory_describe_access(&survey.index, fault.address, fault.granularity, sequence);
    if (fault.space)
        record(&survey.access.head);
    if (fault.space == SPACE_GLOBAL && checks_are_on())
        checks_explain_fault(fault.address, fault.granularity);
    if (fault.instruction)
        record_instruction(fault.instruction);
    record_arguments(&survey, arguments, true);
    record_arguments(&survey, arguments, false);
    memory_index_free(&survey.index);
}
