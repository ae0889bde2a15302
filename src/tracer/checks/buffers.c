#include "tracer/checks/buffers.h"

#include <search.h>

struct lock buffers_lock = LOCK(RANK_OWNER);
static void *tree GUARDED_BY(buffers_lock);
static uint64_t serials GUARDED_BY(buffers_lock);
static struct span bounds GUARDED_BY(buffers_lock) = {UINT64_MAX, 0};

/* The tree holds pointers to the buffers' reaches. */
static struct buffer *buffer_of(const void *node)
{
    return node ? (struct buffer *)(*(char *const *)node - offsetof(struct buffer, backing.reach))
                : NULL;
}

static int by_overlap(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return (a->start >= b->end) - (a->end <= b->start);
}

static void unlist(struct buffer *buffer) NEEDS(buffers_lock)
{
    if (buffer->is_listed)
        tdelete(&buffer->backing.reach, &tree, by_overlap);
    buffer->is_listed = false;
}

void buffers_remove(struct buffer *buffer)
{
    unlist(buffer);
    ARRAY_FREE(&buffer->streams.launches);
    map_clear(&buffer->streams.written);
    free(buffer);
}

void buffers_add(struct buffer *buffer)
{
    struct span *reach = &buffer->backing.reach;
    for (struct buffer *old; (old = buffer_of(tfind(reach, &tree, by_overlap)));) {
        if (old->state == BUFFER_LIVE && !old->backing.kind)
            buffers_remove(old);
        else
            unlist(old);
    }
    if (!tsearch(reach, &tree, by_overlap))
        alloc_failed();
    buffer->is_listed = true;
    buffer->serial = ++serials;
    bounds.start = reach->start < bounds.start ? reach->start : bounds.start;
    bounds.end = reach->end > bounds.end ? reach->end : bounds.end;
}

struct buffer *buffers_around(uint64_t address)
{
    return address >= bounds.start && address < bounds.end
               ? buffer_of(tfind(&(struct span){address, address + 1}, &tree, by_overlap))
               : NULL;
}

struct buffer *buffers_live_at(uint64_t address)
{
    struct buffer *buffer = buffers_around(address);
    return buffer && buffer->state == BUFFER_LIVE && buffer_holds(buffer, address) ? buffer : NULL;
}

static struct visit {
    void (*visit)(struct buffer *buffer, void *data);
    void *data;
} visiting GUARDED_BY(buffers_lock);

static void visit_node(const void *node, VISIT order, int depth) NEEDS(buffers_lock)
{
    (void)depth;
    if (order == postorder || order == leaf)
        visiting.visit(buffer_of(node), visiting.data);
}

void buffers_visit(void (*visit)(struct buffer *buffer, void *data), void *data)
{
    visiting = (struct visit){visit, data};
    twalk(tree, visit_node);
}

void buffer_note_writer(struct buffer *buffer, const struct use *use)
{
    size_t old = 0;
    while (old < buffer->writer_count &&
           (buffer->writers[old].stored.work.site != use->stored.work.site ||
            buffer->writers[old].stored.node != use->stored.node))
        old++;
    if (old == MOST_WRITERS) {
        old = 0;
        buffer->writers_left_out++;
    }
    if (old < buffer->writer_count)
        memmove(&buffer->writers[old], &buffer->writers[old + 1],
                (--buffer->writer_count - old) * sizeof *use);
    buffer->writers[buffer->writer_count++] = *use;
}

void record_buffer_event(enum event_type type, struct buffer_event fixed, const struct use *uses,
                         size_t count, struct cause cause)
{
    size_t size = sizeof fixed + count * sizeof(struct buffer_use);
    struct buffer_event *event = alloc_zeroed(size);
    bool is_new = failure_is_new(type, cause);
    *event = fixed;
    event->head = (struct event)EVENT_HEAD_OF(type, size);
    for (size_t i = 0; i < count; i++) {
        event->uses[i] = uses[i].stored;
        if (is_new)
            record_occasion((struct origin){uses[i].stored.work.time, uses[i].stored.work.thread},
                            uses[i].occasion);
    }
    record_failure(&event->head, cause, NULL);
    free(event);
}
