/* What the driver keeps in memory about events, as docs/cuda-behaviour.md describes it. STANDIN may
 * shift its members as another release did, or scramble them as an unknown one might. */
#include "gpu.h"

enum {
    WORDS = 64,
    ENTRY_WORDS = 5,
    RECORDS_A_STREAM = 8,
    KIND_OF_HOST_FUNCTION = 16,
    KIND_AFTER_QUERY = 32
};

/* The upper half of a word with a 32-bit member holds whatever was there before. */
#define PADDING (UINT64_C(0x7f5a) << 32)

/* Each member's place, in words. */
enum {
    CONTEXT,
    COUNT,
    ENTRIES,
    CAPACITY
};
enum {
    KIND,
    OWNER,
    VALUE,
    CHANNEL,
    CHANNEL_VALUE
};
enum {
    BASE,
    ADDRESS,
    SAME_ADDRESS
};
enum {
    DEVICE,
    ISSUED,
    FLUSHED,
    COMPLETED,
    SEMAPHORE
};
static struct layout {
    unsigned event[2], list[4], entry[5], record[2], semaphore[3], channel[5];
    uint32_t launch_kind, channel_kind, phases, started, finished;
    uint64_t filler;
} layout = {
    {0, 20}, {1, 2, 3, 4}, {0, 1, 2, 3, 4}, {3, 18}, {1, 2, 3}, {49, 50, 51, 52, 53}, 3, 1, 4, 1,
    2};

/* A channel, or the record of a launch. */
struct counter {
    uint64_t words[2 * WORDS], semaphore[WORDS / 4];
    uint32_t count;
    uint64_t issued;
};

struct awaited {
    struct counter *counter;
    ticket work, event;
    uint32_t started, finished;
};

static bool has_barriers;
static LIST(struct awaited) awaited;
static LIST(struct counter **) unused;

static void disorder(unsigned *places, unsigned count, unsigned *seed)
{
    unsigned how = (unsigned)rand_r(seed) % 12, one = (unsigned)rand_r(seed) % count,
             other = (unsigned)rand_r(seed) % count, swapped = places[one];
    for (unsigned i = one; how == 0 && i < count; i++)
        places[i]++;
    if (how == 1) {
        places[one] = places[other];
        places[other] = swapped;
    }
}

#define DISORDER(places) disorder(places, sizeof(places) / sizeof *(places), &seed)

static void scramble(unsigned seed)
{
    static const uint32_t COUNTING[][3] = {{4, 2, 3}, {4, 0, 1}, {8, 1, 2}, {2, 0, 1}, {16, 1, 2}};
    static uint64_t zeroes[WORDS];
    const uint64_t fillers[] = {0, 1, 7, UINT64_MAX, (uintptr_t)zeroes, (uintptr_t)&layout};
    DISORDER(layout.event);
    DISORDER(layout.list);
    DISORDER(layout.entry);
    DISORDER(layout.record);
    DISORDER(layout.semaphore);
    DISORDER(layout.channel);
    layout.filler = fillers[rand_r(&seed) % 6];
    unsigned how = (unsigned)rand_r(&seed) % 16;
    if (how < 5) {
        layout.phases = COUNTING[how][0];
        layout.started = COUNTING[how][1];
        layout.finished = COUNTING[how][2];
    } else if (how == 5) {
        layout.launch_kind = 1;
        layout.channel_kind = 3;
    }
}

void event_memory_choose_layout(void)
{
    const char *words = getenv("STANDIN"), *seed = words ? strstr(words, "scrambled=") : NULL;
    if (seed)
        scramble((unsigned)strtoul(strchr(seed, '=') + 1, NULL, 10));
    has_barriers = standin_has("barriers");
    if (standin_has("shifted")) {
        layout.event[1] += 4;
        layout.record[1] += 1;
        for (int i = DEVICE; i <= SEMAPHORE; i++)
            layout.channel[i] += 3;
    }
    if (standin_has("unreadable-events"))
        layout.list[CONTEXT] = 0;
}

static void fill(uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words[i] = layout.filler;
}

static struct counter *counter_at(struct counter **place, unsigned semaphore_word)
{
    if (*place)
        return *place;
    struct counter *counter = *place = kept(sizeof *counter);
    fill(counter->words, sizeof counter->words / sizeof *counter->words);
    fill(counter->semaphore, WORDS / 4);
    counter->semaphore[layout.semaphore[BASE]] = (uintptr_t)&counter->count;
    counter->semaphore[layout.semaphore[ADDRESS]] = (uintptr_t)&counter->count;
    counter->semaphore[layout.semaphore[SAME_ADDRESS]] = (uintptr_t)&counter->count;
    counter->words[semaphore_word] = (uintptr_t)counter->semaphore;
    return counter;
}

static void write_entry(uint64_t *entry, uint32_t kind, const struct counter *owner,
                        const struct counter *channel)
{
    entry[layout.entry[KIND]] = PADDING | kind;
    entry[layout.entry[OWNER]] = (uintptr_t)owner;
    entry[layout.entry[VALUE]] = owner->issued;
    entry[layout.entry[CHANNEL]] = channel ? (uintptr_t)channel : layout.filler;
    entry[layout.entry[CHANNEL_VALUE]] = channel ? channel->issued : layout.filler;
}

void event_memory_begin(CUevent event, CUcontext context)
{
    fill(event->words, sizeof event->words / sizeof *event->words);
    fill(event->list, sizeof event->list / sizeof *event->list);
    event->words[layout.event[0]] = event->list[layout.list[CONTEXT]] = (uintptr_t)context;
    event->words[layout.event[1]] = (uintptr_t)event->list;
    event->list[layout.list[COUNT]] = PADDING;
    event->list[layout.list[ENTRIES]] = (uintptr_t)event->entry;
    event->list[layout.list[CAPACITY]] = PADDING | 4;
}

void event_memory_record(CUevent event, CUstream stream)
{
    if (!stream->counters)
        stream->counters = unused.count ? unused.items[--unused.count]
                                        : kept((RECORDS_A_STREAM + 1) * sizeof(void *));
    struct counter *channel =
        counter_at(&stream->counters[RECORDS_A_STREAM], layout.channel[SEMAPHORE]);
    channel->words[0] = channel->words[layout.channel[DEVICE]] = (uintptr_t)&awaited;
    channel->issued++;
    channel->words[layout.channel[ISSUED]] = channel->words[layout.channel[FLUSHED]] =
        channel->issued;
    channel->words[layout.channel[COMPLETED]] = channel->count;
    uint32_t value = (uint32_t)channel->issued;
    bool is_kernel = stream->last_type == CU_GRAPH_NODE_TYPE_KERNEL;
    PUSH(awaited,
         ((struct awaited){channel, stream->last_work, event->last, is_kernel ? value : 0, value}));

    fill(event->entry, sizeof event->entry / sizeof *event->entry);
    event->list[layout.list[COUNT]] =
        PADDING | (event->last || stream->last_type != CU_GRAPH_NODE_TYPE_MEMCPY);
    if (is_kernel) {
        struct counter *record = counter_at(
            &stream->counters[stream->records_used++ % RECORDS_A_STREAM], layout.record[0]);
        uint32_t use = layout.phases * (uint32_t)++record->issued;
        write_entry(&record->words[layout.record[1]], layout.launch_kind, record, channel);
        if (has_barriers) {
            write_entry(event->entry, layout.channel_kind, channel, NULL);
            event->list[layout.list[COUNT]]++;
        }
        write_entry(&event->entry[has_barriers ? ENTRY_WORDS : 0], layout.launch_kind, record,
                    channel);
        PUSH(awaited, ((struct awaited){record, stream->last_work, event->last,
                                        use + layout.started, use + layout.finished}));
    } else {
        bool is_host = stream->last_type == CU_GRAPH_NODE_TYPE_HOST;
        write_entry(event->entry, is_host ? KIND_OF_HOST_FUNCTION : layout.channel_kind, channel,
                    NULL);
    }
    event_memory_update();
}

void event_memory_forget(CUevent event)
{
    event->list[layout.list[COUNT]] = PADDING;
    event->entry[layout.entry[KIND]] = KIND_AFTER_QUERY;
}

void event_memory_update(void)
{
    size_t left = 0;
    EACH(one, awaited)
    {
        bool has_finished = gpu_has_finished(one->event);
        uint32_t count = has_finished                 ? one->finished
                         : gpu_has_started(one->work) ? one->started
                                                      : 0;
        if (count > one->counter->count)
            __atomic_store_n(&one->counter->count, count, __ATOMIC_RELEASE);
        if (!has_finished)
            awaited.items[left++] = *one;
    }
    awaited.count = left;
}

void event_memory_freeze(void)
{
    awaited.count = 0;
}

/* The next stream goes on counting with the same channel and records. */
void event_memory_stream_destroyed(CUstream stream)
{
    if (stream->counters && gpu_has_finished(stream->last))
        PUSH(unused, stream->counters);
}
