#include "tracer/checks/checks.h"

#include "cuda/driver.h"
#include "tracer/checks/allocators.h"
#include "tracer/checks/budget.h"
#include "tracer/checks/patterns.h"
#include "tracer/checks/quarantine.h"
#include "tracer/checks/races.h"
#include "tracer/checks/unwritten.h"
#include "tracer/journal/journal.h"
#include "tracer/model/doubt.h"
#include "tracer/model/graphs.h"

void checks_start(void)
{
    running_checks = (uint32_t)tracer_options.check;
    allocators_start();
    lock_take(&buffers_lock);
    record_check_counts(record_kept);
    lock_release(&buffers_lock);
}

/* ---- The pointers that work is given ---- */

struct word {
    uint64_t value;
    uint32_t argument, index; /* the second counts within the argument */
    bool is_inner;
};

typedef void word_visitor(const struct arguments *arguments, struct word word, void *data);

static void visit_words(const struct argument_list *list, word_visitor *visit, void *data)
{
    FOR_EACH_ARGUMENTS (arguments, list) {
        for (uint32_t i = 0; i < arguments->count; i++) {
            struct parameter parameter = arguments->kernel->parameters[i];
            const uint64_t *words = arguments->words + parameter.offset / sizeof *words;
            size_t count = parameter.offset % sizeof *words ? 0 : parameter.size / sizeof *words;
            for (uint32_t j = 0; j < count; j++)
                visit(arguments, (struct word){words[j], i, j, parameter.size > sizeof *words},
                      data);
        }
    }
}

static struct argument_list arguments_of(const struct details *work,
                                         const struct known_kernel *kernel)
{
    struct argument_list list = {0};
    if (work->work == WORK_GRAPH)
        graph_copy_current_arguments(work->handle, &list);
    else if (work->work == WORK_LAUNCH && kernel)
        arguments_keep(&list, 0, kernel, work);
    return list;
}

struct addresses {
    ARRAY(uint64_t) list;
};

/* Libraries leave old pointers in parts of their structs that a kernel never reads. A kernel that
 * has survived a few in one place is not tried there again, since each try costs a mapping. */
static bool is_worth_a_try(const struct arguments *arguments, struct word word) NEEDS(buffers_lock)
{
    enum {
        MOST_TRIES = 3
    };
    static struct id_table tries;
    if (!word.is_inner)
        return true;
    uint32_t place[] = {arguments->kernel->id, word.argument, word.index};
    uint32_t *count = id_cache_insert(&tries, digest_of(place, sizeof place));
    return *count < MOST_TRIES && ++*count;
}

static void list_if_stale(const struct arguments *arguments, struct word word, void *stale)
    NEEDS(buffers_lock)
{
    const struct buffer *buffer = buffers_around(word.value);
    if (buffer && (buffer->state == BUFFER_QUEUED || buffer->state == BUFFER_RESTING) &&
        buffer_holds(buffer, word.value) && is_worth_a_try(arguments, word))
        ARRAY_APPEND(&((struct addresses *)stale)->list, word.value);
}

/* A kernel need not use a pointer that it is given, so the GPU has the last word. */
void checks_before_work(struct thread *thread, const struct cuda_call *call)
{
    const struct details *work = &call->details;
    if (!quarantine_holds_memory())
        return;
    quarantine_advance();
    if (work->work == WORK_GRAPH)
        quarantine_release_mappings();
    bool is_launch = work->work == WORK_LAUNCH && work->handle;
    struct argument_list arguments = arguments_of(
        work, is_launch
                  ? kernel_for(&thread->kernels, (struct kernel_handle){work->handle}, call->symbol)
                  : NULL);
    struct addresses stale = {0};
    lock_take(&buffers_lock);
    visit_words(&arguments, list_if_stale, &stale);
    list_if_stale(NULL, (struct word){work->destination}, &stale);
    list_if_stale(NULL, (struct word){work->source}, &stale);
    lock_release(&buffers_lock);
    FOR_EACH (address, &stale.list)
        quarantine_expose(*address);
    ARRAY_FREE(&stale.list);
    arguments_free(&arguments);
}

/* ---- Accepted work ---- */

struct examination {
    struct use use;
    bool seeks_races;
    struct race_search races;
};

static uint64_t digest_of_arguments(const struct arguments *arguments)
{
    uint64_t digest = 0;
    for (uint32_t i = 0; i < arguments->count; i++) {
        struct parameter parameter = arguments->kernel->parameters[i];
        digest = 31 * digest +
                 digest_of((const char *)arguments->words + parameter.offset, parameter.size).low;
    }
    return digest;
}

/* A word inside a struct may be left over from anything, and is no evidence of a race. */
static void note_pointer(const struct arguments *arguments, struct word word, void *data)
    NEEDS(buffers_lock)
{
    struct examination *examination = data;
    struct buffer *buffer = buffers_live_at(word.value);
    if (!buffer)
        return;
    enum pointer_use type = arguments->kernel->uses[word.argument];
    struct use use = examination->use;
    use.stored.node = arguments->node;
    use.stored.argument = word.argument;
    use.stored.flags =
        (type == POINTER_TO_CONST ? 0 : USE_WRITES) | (word.is_inner ? USE_IS_INNER : 0);
    if (type != POINTER_TO_CONST)
        buffer_note_writer(buffer, &use);
    if (examination->seeks_races && !word.is_inner)
        races_note_pointer(&examination->races, buffer, &use,
                           &(struct given_pointer){word.value, type, arguments->kernel->id,
                                                   digest_of_arguments(arguments)});
}

/* CUDA would refuse a transfer that leaves its allocation, but now sees only the backing. */
static void examine_transfer(struct examination *examination, uint64_t address, uint64_t size,
                             uint32_t flags)
{
    struct use use = examination->use;
    use.stored.flags = flags;
    struct buffer_event overrun = {0};
    lock_take(&buffers_lock);
    struct buffer *buffer = size ? buffers_around(address) : NULL;
    int64_t first = buffer ? (int64_t)(address - buffer->facts.base) : 0,
            end = first + (int64_t)size;
    if (!buffer || buffer->state != BUFFER_LIVE) {
        buffer = NULL;
    } else if (buffer->backing.kind && (first < 0 || end > (int64_t)buffer->facts.size)) {
        int64_t beyond = first > (int64_t)buffer->facts.size ? first : (int64_t)buffer->facts.size;
        overrun = (struct buffer_event){.sign = OVERRUN_OF_TRANSFER,
                                        .origin = {use.stored.work.time, use.stored.work.thread},
                                        .buffer = buffer->facts,
                                        .first = first < 0 ? first : beyond,
                                        .last = end - 1};
        buffer->was_overrun |= flags & USE_WRITES;
    } else if (examination->seeks_races && !first && size == buffer->facts.size) {
        races_note_transfer(&examination->races, buffer, &use);
    }
    lock_release(&buffers_lock);
    if (overrun.sign)
        record_buffer_event(EVENT_OVERRUN, overrun, &use, 1,
                            (struct cause){{overrun.buffer.allocated_stack, overrun.first >= 0,
                                            use.stored.work.site}});
}

static bool is_pageable(uint64_t address)
{
    CUpointer_attribute which = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    driver.cuPointerGetAttributes(1, &which, (void *[]){&type}, address);
    return !type;
}

/* Even an asynchronous copy has finished on return, if it goes to ordinary host memory. */
static bool copy_may_be_over(const struct details *work)
{
    bool may_go_to_host = work->direction == COPY_TO_HOST || work->direction == COPY_ANY;
    return work->work == WORK_COPY &&
           (work->waiting ||
            (may_go_to_host && (!work->has_pointers || is_pageable(work->destination))));
}

static bool follows_order(void)
{
    if ((running_checks & CHECK_STREAMS) && model_is_doubted())
        give_up_check(
            CHECK_STREAMS,
            "check=streams has stopped, as some calls cannot be followed, and may order work");
    return running_checks & CHECK_STREAMS;
}

/* Any work but a launch, a copy or a memset may signal to the host or another stream, or wait for
 * one. */
static void note_signals(const struct details *work, const struct stream *stream, bool is_over)
{
    if (work->work == WORK_LAUNCH || work->work == WORK_MEMSET ||
        (work->work == WORK_COPY && !is_over))
        return;
    order_tell_host(work->work == WORK_COPY ? stream : NULL);
}

void checks_after_work(const struct cuda_call *call, struct stream *stream,
                       const struct queued_work *queued, const struct known_kernel *kernel)
{
    const struct details *work = &call->details;
    struct examination examination = {
        {{queued->work, queued->label}, {queued->repeat, queued->ranges}}};
    bool has_order = follows_order();
    bool is_over = (running_checks & (CHECK_STREAMS | CHECK_UNWRITTEN)) && copy_may_be_over(work);
    uint64_t tick = has_order ? order_submit(stream, &examination.races.before) : 0;
    examination.use.tick = has_order && !order_is_held() ? tick : 0;
    /* A graph may wait for events by itself. */
    examination.seeks_races = has_order && work->work != WORK_GRAPH;

    struct argument_list arguments = arguments_of(work, kernel);
    lock_take(&buffers_lock);
    visit_words(&arguments, note_pointer, &examination);
    lock_release(&buffers_lock);
    arguments_free(&arguments);
    if (work->has_pointers) {
        examine_transfer(&examination, work->source, work->amount, 0);
        examine_transfer(&examination, work->destination, work->amount, USE_WRITES);
    }
    races_report(&examination.races);
    if (has_order)
        note_signals(work, stream, is_over);
    if (has_order && (queued->may_wait_outside || work->work == WORK_HOST_FUNCTION))
        order_note_hold(stream_ref_to(stream), queued->work.sequence);
    if ((running_checks & CHECK_UNWRITTEN) && work->work == WORK_COPY && work->has_pointers)
        unwritten_note_copy(work, &examination.use, is_over ? NULL : stream);
}

/* ---- Waits and ends ---- */

void checks_after_wait(struct stream_ref stream)
{
    if (running_checks & CHECK_STREAMS)
        order_tell_host(stream.stream && stream.stream->id == stream.id ? stream.stream : NULL);
    unwritten_advance();
    quarantine_advance();
}

void checks_event_recorded(const struct stream *stream, CUevent event)
{
    if (running_checks & CHECK_STREAMS)
        order_record_event(stream, event);
}

void checks_stream_waits(const struct stream *stream, CUevent event)
{
    if (running_checks & CHECK_STREAMS)
        order_wait_for_event(stream, event);
}

void checks_at_end(const struct context *context, struct origin origin)
{
    quarantine_advance();
    patterns_verify_live(context, origin);
    lock_take(&buffers_lock);
    record_check_counts(record_kept);
    lock_release(&buffers_lock);
}

void checks_explain_fault(uint64_t address, uint32_t granularity)
{
    struct guard_event event = {EVENT_HEAD(EVENT_GUARD, guard_event)};
    lock_take(&buffers_lock);
    const struct buffer *buffer = buffers_around(address + granularity - 1);
    if (buffer && buffer->backing.kind)
        event.buffer = buffer->facts;
    lock_release(&buffers_lock);
    event.buffer.address = address;
    if (event.buffer.size)
        record(&event.head);
}
