#include "tracer/stacks/ranges.h"

#include "base/alloc.h"
#include "tracer/journal/occasions.h"

#include <stdlib.h>
#include <string.h>

struct names {
    uint32_t count, size;
    char bytes[2 * RANGE_BYTES];
};

/* Another thread's are read while it waits. Should it not, they are garbled but stay in bounds. */
static void add(struct names *names, const struct thread_ranges *ranges)
{
    uint32_t size = ranges ? ranges->size : 0;
    if (!size || size > RANGE_BYTES)
        return;
    memcpy(names->bytes + names->size, ranges->names, size);
    names->size += size;
    names->count += ranges->count;
}

__attribute__((noinline)) static void record_if_new(struct range_cache *cache,
                                                    const struct thread_ranges *own, uint32_t id)
{
    struct names names;
    names.count = names.size = 0;
    add(&names, cache->waiting);
    add(&names, own);
    struct digest digest = names.size ? digest_of(names.bytes, names.size) : (struct digest){0};
    if (digest.low == cache->names.low && digest.high == cache->names.high)
        return;
    size_t size = ((sizeof(struct ranges_event) + names.size) / EVENT_WORD + 1) * EVENT_WORD;
    struct ranges_event *event = alloc_zeroed(size);
    *event = (struct ranges_event){EVENT_HEAD_OF(EVENT_RANGES, size), id, names.count};
    memcpy(event->names, names.bytes, names.size);
    cache->names = digest;
    cache->handle = record_ranges(event);
}

uint32_t ranges_note(struct range_cache *cache, const struct python_thread *thread, uint32_t id)
{
    const struct thread_ranges *own = thread->ranges ? *thread->ranges : NULL;
    const struct thread_ranges *waiting = autograd_waiting_ranges(thread);
    uint64_t own_version = own ? own->version : 0, waiting_version = waiting ? waiting->version : 0;
    if (own_version != cache->own_version || waiting != cache->waiting ||
        waiting_version != cache->waiting_version) {
        cache->own_version = own_version;
        cache->waiting = waiting;
        cache->waiting_version = waiting_version;
        record_if_new(cache, own, id);
    }
    return cache->handle;
}
