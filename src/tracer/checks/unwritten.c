#include "tracer/checks/unwritten.h"

#include "base/peek.h"
#include "cuda/driver.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/streams.h"

#include <stdatomic.h>

enum {
    POISON = 0x7ff5, /* repeated, it is NaN in every floating-point format of 16 bits or more */
    POISON_WORD = POISON << 16 | POISON,
    WORD = sizeof(uint32_t),
    PIECE_WORDS = 1 << 16,
    MOST_PENDING = 256
};

/* What was known of its buffer when it was submitted. */
struct copy {
    struct use uses[2]; /* its own, and the last writer's */
    size_t use_count;
    struct pointer_facts buffer;
    struct span host;
    uint64_t source;
    struct stream_ref stream;
};

static ARRAY(struct copy) pending GUARDED_BY(buffers_lock);
static _Atomic bool has_pending;

void unwritten_poison(const struct buffer *buffer, CUstream stream)
{
    static _Atomic bool has_said;
    if (!atomic_exchange(&has_said, true))
        record_text(
            EVENT_REMARK,
            "check=unwritten poisons new device memory, so a NaN, or an int near 2,146,795,509, "
            "may come from memory that nothing wrote");
    driver.cuMemsetD16Async(buffer->facts.base, POISON, buffer->facts.size / sizeof(uint16_t),
                            stream);
}

struct hits {
    uint64_t count, first, last; /* in words */
    bool has_pair;
};

/* The program may have freed its host buffer by now. */
static struct hits search(uintptr_t start, uint64_t words)
{
    struct hits hits = {0};
    uint32_t *piece = alloc_resized(NULL, (words < PIECE_WORDS ? words + 1 : PIECE_WORDS) * WORD);
    for (uint64_t done = 0, count;
         (count = words - done < PIECE_WORDS ? words - done : PIECE_WORDS) &&
         peek(piece, start + done * WORD, count * WORD);
         done += count) {
        for (uint64_t i = 0; i < count; i++) {
            if (piece[i] != POISON_WORD)
                continue;
            hits.has_pair |= hits.count && hits.last + 1 == done + i;
            hits.first = hits.count++ ? hits.first : done + i;
            hits.last = done + i;
        }
    }
    free(piece);
    return hits;
}

static void examine(const struct copy *copy)
{
    uint64_t skipped = -copy->source % WORD, size = span_size(copy->host);
    uint64_t words = size > skipped ? (size - skipped) / WORD : 0;
    struct hits hits = search(copy->host.start + skipped, words);
    /* Enough random data holds a lone word of any value. */
    if (!hits.has_pair && hits.count <= words / PIECE_WORDS)
        return;
    uint64_t offset = copy->source + skipped - copy->buffer.base;
    const struct work_event *work = &copy->uses->stored.work;
    record_buffer_event(
        EVENT_UNWRITTEN,
        (struct buffer_event){.origin = {journal_time(), work->thread},
                              .buffer = copy->buffer,
                              .first = (int64_t)(offset + hits.first * WORD),
                              .last = (int64_t)(offset + hits.last * WORD + WORD - 1),
                              .count = hits.count * WORD},
        copy->uses, copy->use_count, (struct cause){{copy->buffer.allocated_stack, work->site}});
}

/* Its bytes will no longer be those that it brought. */
static void forget_copies_into(struct span host) NEEDS(buffers_lock)
{
    size_t kept = 0;
    FOR_EACH (copy, &pending)
        if (copy->host.end <= host.start || copy->host.start >= host.end)
            pending.items[kept++] = *copy;
    pending.count = kept;
    if (pending.count == MOST_PENDING)
        ARRAY_DROP_FIRST(&pending, 1);
}

void unwritten_note_copy(const struct details *details, const struct use *use,
                         struct stream *stream)
{
    if (details->direction != COPY_TO_HOST && details->direction != COPY_ANY)
        return;
    unwritten_advance();
    struct copy copy = {{*use},
                        1,
                        .host = {details->destination, details->destination + details->amount},
                        .source = details->source,
                        .stream = stream_ref_to(stream)};
    lock_take(&buffers_lock);
    const struct buffer *source = buffers_live_at(details->source),
                        *target = buffers_live_at(details->destination);
    bool is_due = source && source->facts.kind == MEMORY_DEVICE &&
                  (!target || target->facts.kind == MEMORY_PINNED);
    forget_copies_into(copy.host);
    if (is_due)
        copy.buffer = source->facts;
    if (is_due && source->writer_count)
        copy.uses[copy.use_count++] = source->writers[source->writer_count - 1];
    if (is_due && stream) {
        ARRAY_APPEND(&pending, copy);
        has_pending = true;
    }
    lock_release(&buffers_lock);
    if (is_due && !stream)
        examine(&copy);
}

static bool take_finished(struct copy *finished)
{
    bool is_found = false;
    size_t kept = 0;
    lock_take(&buffers_lock);
    FOR_EACH (copy, &pending) {
        if (is_found || !stream_has_finished(copy->stream, copy->uses->stored.work.sequence)) {
            pending.items[kept++] = *copy;
        } else {
            *finished = *copy;
            is_found = true;
        }
    }
    pending.count = kept;
    has_pending = kept;
    lock_release(&buffers_lock);
    return is_found;
}

/* After a fault, work counts as finished that never ran. */
void unwritten_advance(void)
{
    struct copy copy;
    while (has_pending && !contexts_have_faulted() && take_finished(&copy))
        examine(&copy);
}
