/* The buffer is a ring of 256-byte records in pinned host memory. Two 64-bit counters start at its
 * capacity and grow by every record, overwritten or not. They lie at the start of a shared 2 MiB
 * mapping of /dev/zero. All of this is undocumented, and was observed with driver 580. */
#include "tracer/model/printf_buffer.h"

#include "base/peek.h"
#include "cuda/driver.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/contexts.h"

#include <string.h>

enum {
    RECORD_SIZE = 256,
    COUNTER_MAPPING_SIZE = 2 << 20,
    MOST_SEARCHES_AT_DRAINS = 8
};

/* A terabyte of output would take days to print. */
#define MOST_EVER_WRITTEN (UINT64_C(1) << 40)

struct reading {
    int64_t low, high; /* bytes written, by each counter; UNKNOWN if they fail their checks */
};

uint64_t printf_buffer_size(void)
{
    size_t capacity = 0;
    driver.cuCtxGetLimit(&capacity, CU_LIMIT_PRINTF_FIFO_SIZE);
    if (capacity >= tracer_options.printf_buffer)
        return capacity;
    if (driver.cuCtxSetLimit(CU_LIMIT_PRINTF_FIFO_SIZE, tracer_options.printf_buffer) !=
        CUDA_SUCCESS) {
        tracer_lock();
        record_text(EVENT_REMARK, "the driver refused the size in printf-buffer");
        tracer_unlock();
    }
    driver.cuCtxGetLimit(&capacity, CU_LIMIT_PRINTF_FIFO_SIZE);
    return capacity;
}

void printf_buffer_resized(struct context *context, uint64_t capacity)
{
    if (capacity == context->printf.capacity)
        return;
    context->printf = (struct printf_watch){.capacity = capacity};
    record(&(struct printf_buffer_event){EVENT_HEAD(EVENT_PRINTF_BUFFER, printf_buffer_event),
                                         context->id, capacity}
                .head);
}

static struct reading read_counters(uintptr_t address, uint64_t capacity)
{
    uint64_t counters[2];
    if (!address || !peek(counters, address, sizeof counters))
        return (struct reading){UNKNOWN, UNKNOWN};
    uint64_t a = counters[0] - capacity, b = counters[1] - capacity;
    if (a > MOST_EVER_WRITTEN || b > MOST_EVER_WRITTEN || a % RECORD_SIZE || b % RECORD_SIZE)
        return (struct reading){UNKNOWN, UNKNOWN};
    return (struct reading){(int64_t)(a < b ? a : b), (int64_t)(a < b ? b : a)};
}

struct search {
    uint64_t capacity;
    uintptr_t found;
    size_t candidates;
};

static bool consider(const struct mapping *mapping, void *data)
{
    struct search *search = data;
    if (mapping->end - mapping->start != COUNTER_MAPPING_SIZE ||
        strcmp(mapping->permissions, "rw-s") != 0 || !strstr(mapping->rest, "/dev/zero"))
        return false;
    FOR_EACH (context, &contexts.all)
        if (!(*context)->destroyed && (*context)->printf.counters == mapping->start)
            return false;
    if (read_counters(mapping->start, search->capacity).low != UNKNOWN) {
        search->found = mapping->start;
        search->candidates++;
    }
    return false;
}

void printf_buffer_seek(struct context *context)
{
    struct printf_watch *watch = &context->printf;
    watch->was_sought = true;
    if (watch->counters || !watch->capacity)
        return;
    struct search search = {.capacity = watch->capacity};
    find_mapping(consider, &search);
    /* The program's own pinned memory could look the same, and then neither is trusted. */
    if (search.candidates == 1)
        watch->counters = search.found;
}

/* Output that was written during the last drain may not have been printed by it. */
static bool may_have_output(const struct printf_watch *watch)
{
    return watch->at_drain_start > watch->surely_printed_through;
}

/* For output that beat its launch's exit callback, or came from a kernel not known to print. */
static void seek_for_unexplained_output(void)
{
    static int searches;
    struct context *only = NULL;
    size_t candidates = 0;
    FOR_EACH (context, &contexts.all) {
        const struct printf_watch *watch = &(*context)->printf;
        if ((*context)->destroyed)
            continue;
        if (may_have_output(watch))
            return;
        if (!watch->counters) {
            only = *context;
            candidates++;
        }
    }
    if (candidates == 1 && searches++ < MOST_SEARCHES_AT_DRAINS) {
        printf_buffer_seek(only);
        only->printf.at_drain_start =
            read_counters(only->printf.counters, only->printf.capacity).low;
    }
}

static struct reading read_context(const struct context *context)
{
    return read_counters(context->destroyed ? 0 : context->printf.counters,
                         context->printf.capacity);
}

void printf_drain_begins(void)
{
    FOR_EACH (context, &contexts.all)
        (*context)->printf.at_drain_start = read_context(*context).low;
    seek_for_unexplained_output();
}

static bool every_buffer_is_readable(void)
{
    size_t readable = 0;
    FOR_EACH (context, &contexts.all) {
        if (!(*context)->destroyed && (*context)->printf.at_drain_start == UNKNOWN)
            return false;
        readable += !(*context)->destroyed;
    }
    return readable > 1;
}

void printf_drain_ends(uint64_t lines, uint64_t text_bytes)
{
    size_t with_output = 0, measured = 0;
    FOR_EACH (context, &contexts.all)
        with_output += may_have_output(&(*context)->printf);
    FOR_EACH (context, &contexts.all) {
        struct printf_watch *watch = &(*context)->printf;
        int64_t after = may_have_output(watch) ? read_context(*context).high : UNKNOWN;
        if (after == UNKNOWN || after < watch->at_drain_start)
            continue;
        record(&(struct printf_drain_event){EVENT_HEAD(EVENT_PRINTF_DRAIN, printf_drain_event),
                                            (*context)->id, recorder_time(), watch->at_drain_start,
                                            after, with_output > 1}
                    .head);
        watch->printed_through = after;
        watch->surely_printed_through = watch->at_drain_start;
        measured++;
    }
    /* With several buffers, an earlier drain may have counted this one's output. */
    bool is_measured = measured > 0 || every_buffer_is_readable();
    record(&(struct printed_event){EVENT_HEAD(EVENT_PRINTED, printed_event), is_measured, lines,
                                   text_bytes}
                .head);
}

uint64_t printf_pending_bytes(void)
{
    uint64_t pending = 0;
    FOR_EACH (context, &contexts.all) {
        int64_t written = read_context(*context).low;
        if (written > (*context)->printf.printed_through)
            pending += (uint64_t)(written - (*context)->printf.printed_through);
    }
    return pending;
}
