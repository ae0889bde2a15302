#include "tracer/checks/patterns.h"

#include "cuda/driver.h"
#include "tracer/model/context_use.h"

enum {
    LOWEST_PATTERN = 0x81,
    PATTERNS = 113
};

static struct span leading_bytes(const struct buffer *buffer)
{
    uint64_t base = buffer->facts.base, room = base - buffer->backing.memory.start;
    return (struct span){base - (room < LEADING_BYTES ? room : LEADING_BYTES), base};
}

static struct span trailing_bytes(const struct buffer *buffer)
{
    uint64_t end = buffer->facts.base + buffer->facts.size, room = buffer->backing.memory.end - end;
    return (struct span){end, end + (room < GPU_PAGE ? room : GPU_PAGE)};
}

static bool fill(struct span span, uint8_t pattern, CUstream stream)
{
    return !span_size(span) ||
           !driver.cuMemsetD8Async(span.start, pattern, span_size(span), stream);
}

/* Patterns differ, or a kernel that copies one element too many would change nothing. */
void patterns_fill(struct buffer *buffer, CUstream stream)
{
    uint8_t pattern = (uint8_t)(LOWEST_PATTERN + buffer->serial % PATTERNS);
    if (fill(leading_bytes(buffer), pattern, stream) &&
        fill(trailing_bytes(buffer), pattern, stream))
        buffer->pattern = pattern;
}

/* Empty if nothing has changed, or the bytes cannot be read. */
static struct span changes_in(struct span span, uint8_t pattern, CUstream stream)
{
    struct span changed = {0};
    size_t size = span_size(span);
    if (!size)
        return changed;
    uint8_t *bytes = alloc_resized(NULL, size);
    bool differs = !driver.cuMemcpyAsync((uintptr_t)bytes, span.start, size, stream) &&
                   !driver.cuStreamSynchronize(stream) &&
                   (*bytes != pattern || memcmp(bytes, bytes + 1, size - 1) != 0);
    for (size_t i = 0; differs && i < size; i++)
        if (bytes[i] != pattern)
            changed =
                (struct span){changed.start ? changed.start : span.start + i, span.start + i + 1};
    free(bytes);
    return changed;
}

struct damage {
    struct span sides[2];
};

static struct damage find_damage(const struct buffer *buffer)
{
    struct damage damage = {0};
    struct context_use use;
    CUstream stream =
        buffer->pattern && !buffer->was_overrun ? own_stream_of(buffer->context) : NULL;
    if (!stream || !context_enter(&use, buffer->context->handle))
        return damage;
    if (!buffer->event || !driver.cuEventQuery(buffer->event))
        damage = (struct damage){{changes_in(leading_bytes(buffer), buffer->pattern, stream),
                                  changes_in(trailing_bytes(buffer), buffer->pattern, stream)}};
    context_leave(&use);
    return damage;
}

static bool is_damaged(struct damage damage)
{
    return damage.sides[0].start || damage.sides[1].start;
}

static void record_damage(const struct buffer *buffer, struct damage damage, enum overrun_sign sign,
                          struct origin origin)
{
    uint32_t site =
        buffer->writer_count ? buffer->writers[buffer->writer_count - 1].stored.work.site : 0;
    for (size_t side = 0; side < COUNT_OF(damage.sides); side++)
        if (damage.sides[side].start)
            record_buffer_event(
                EVENT_OVERRUN,
                (struct buffer_event){
                    .sign = sign,
                    .origin = origin,
                    .buffer = buffer->facts,
                    .first = (int64_t)(damage.sides[side].start - buffer->facts.base),
                    .last = (int64_t)(damage.sides[side].end - 1 - buffer->facts.base),
                    .count = buffer->writers_left_out},
                buffer->writers, buffer->writer_count,
                (struct cause){{buffer->facts.allocated_stack, side, site}});
}

void patterns_verify_freed(struct buffer *buffer)
{
    struct damage damage = find_damage(buffer);
    record_damage(buffer, damage, OVERRUN_SEEN_AT_FREE, buffer->freed);
    buffer->was_overrun |= is_damaged(damage);
}

struct survey {
    const struct context *context;
    ARRAY(uint64_t) bases;
};

static void list_if_due(struct buffer *buffer, void *data)
{
    struct survey *survey = data;
    if (buffer->state == BUFFER_LIVE && buffer->pattern && buffer->context == survey->context)
        ARRAY_APPEND(&survey->bases, buffer->facts.base);
}

/* It works on a copy, since another thread may free the buffer meanwhile. */
static void verify_live(uint64_t base, struct origin origin)
{
    lock_take(&buffers_lock);
    struct buffer *buffer = buffers_live_at(base), copy = buffer ? *buffer : (struct buffer){0};
    lock_release(&buffers_lock);
    struct damage damage = find_damage(&copy);
    if (!is_damaged(damage))
        return;
    lock_take(&buffers_lock);
    buffer = buffers_live_at(base);
    bool is_news = buffer && buffer->serial == copy.serial && !buffer->was_overrun;
    if (is_news)
        buffer->was_overrun = true;
    lock_release(&buffers_lock);
    if (is_news)
        record_damage(&copy, damage, OVERRUN_SEEN_AT_END, origin);
}

void patterns_verify_live(const struct context *context, struct origin origin)
{
    struct survey survey = {context};
    lock_take(&buffers_lock);
    buffers_visit(list_if_due, &survey);
    lock_release(&buffers_lock);
    FOR_EACH (base, &survey.bases)
        verify_live(*base, origin);
    ARRAY_FREE(&survey.bases);
}
