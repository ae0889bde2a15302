/* An event points to a list of entries, and is complete once each entry's counter has reached its
 * value. A launch has a counter of its own; other work counts on its hardware channel. Drivers 580
 * and 595 were observed. Members that moved between them are found by what lies around them. */
#include "cuda/undocumented/event_memory.h"

#include "base/array.h"
#include "base/peek.h"

enum {
    HEAD_WORDS = 32, /* of an event or a launch */
    MOST_ENTRIES = 4096,
    CHANNEL_BYTES = 64 << 10,
    SCAN_BYTES = 512,
    MOST_SEARCHES = 8,
    ENTRY_OF_CHANNEL = 1,
    ENTRY_OF_LAUNCH = 3,
    LAUNCH_SEMAPHORE_OFFSET = 24
};

/* A launch's record is used again and again. Its counter is 4 times the use, plus the phase. */
enum {
    PHASES = 4,
    PHASE_STARTED = 1,
    PHASE_FINISHED = 2
};

struct entry_list {
    uint64_t device, context;
    uint32_t count;
    uint64_t entries;
    uint32_t capacity;
};

struct entry {
    uint32_t kind;
    uint64_t owner, value;
    uint64_t channel, channel_value; /* of a launch */
};

struct semaphore {
    uint64_t pool, base, address, same_address;
};

struct channel_progress {
    uint64_t device, issued, flushed, completed, semaphore;
};

static bool find_entries(struct entry_list *list, CUevent event)
{
    uint64_t head[HEAD_WORDS];
    struct entry first;
    if (!peek(head, (uintptr_t)event, sizeof head) || !head[0])
        return false;
    for (size_t i = 1; i < HEAD_WORDS; i++)
        if (head[i] && peek(list, head[i], sizeof *list) && list->context == head[0] &&
            list->capacity && list->count <= list->capacity && list->capacity <= MOST_ENTRIES &&
            peek(&first, list->entries, sizeof first))
            return true;
    return false;
}

static bool read_counter(uint32_t *counter, uintptr_t address)
{
    struct semaphore semaphore;
    return peek(&semaphore, address, sizeof semaphore) &&
           semaphore.address == semaphore.same_address &&
           semaphore.address - semaphore.base <= sizeof *counter &&
           peek(counter, semaphore.address, sizeof *counter);
}

static bool has_reached(uint32_t counter, uint64_t value)
{
    return (int32_t)(counter - (uint32_t)value) >= 0;
}

static bool read_progress(uint32_t *counter, const struct channel_progress *progress,
                          uint64_t device)
{
    return progress->device == device && progress->flushed <= progress->issued &&
           progress->completed <= progress->flushed &&
           progress->issued - progress->completed <= INT32_MAX &&
           read_counter(counter, progress->semaphore) &&
           has_reached(*counter, progress->completed) &&
           !has_reached(*counter, progress->issued + 1);
}

/* Channels lie side by side, so the first match is this one's. 0 for none. */
static size_t find_progress(uintptr_t channel, uint64_t device)
{
    char bytes[SCAN_BYTES];
    struct channel_progress progress;
    uint32_t counter;
    for (size_t start = 0; start < CHANNEL_BYTES && peek(bytes, channel + start, sizeof bytes);
         start += sizeof bytes - sizeof progress) {
        for (size_t at = 0; at < sizeof bytes - sizeof progress; at += sizeof device) {
            memcpy(&progress, bytes + at, sizeof progress);
            if (read_progress(&counter, &progress, device))
                return start + at;
        }
    }
    return 0;
}

static enum completion read_channel(struct event_proof *proof, uintptr_t channel, uint64_t value)
{
    uint64_t device;
    if (!peek(&device, channel, sizeof device) || !device)
        return COMPLETION_UNKNOWN;
    if (!proof->channel_offset && proof->searches++ < MOST_SEARCHES)
        proof->channel_offset = find_progress(channel, device);
    struct channel_progress progress;
    uint32_t counter;
    if (!proof->channel_offset ||
        !peek(&progress, channel + proof->channel_offset, sizeof progress) ||
        !read_progress(&counter, &progress, device))
        return COMPLETION_UNKNOWN;
    proof->is_refuted |= !value || value > progress.issued;
    proof->knows_values |= value == progress.issued;
    return has_reached(counter, value) ? COMPLETION_DONE : COMPLETION_PENDING;
}

/* The record holds an entry for its own latest use. 0 if it is no such record. */
static uint64_t latest_use(uintptr_t record)
{
    uint64_t head[HEAD_WORDS];
    for (size_t i = peek(head, record, sizeof head) ? 1 : HEAD_WORDS; i + 1 < HEAD_WORDS; i++)
        if (head[i] == record && (uint32_t)head[i - 1] == ENTRY_OF_LAUNCH)
            return head[i + 1];
    return 0;
}

/* Its channel counts it as it starts, which is a second opinion. In a context that lives on, what
 * is read later cannot lag what is read first. */
static enum completion read_launch(struct event_proof *proof, const struct entry *entry)
{
    uint64_t semaphore;
    uint32_t counter;
    if (!peek(&semaphore, entry->owner + LAUNCH_SEMAPHORE_OFFSET, sizeof semaphore) ||
        !read_counter(&counter, semaphore))
        return COMPLETION_UNKNOWN;
    uint64_t latest = latest_use(entry->owner);
    enum completion start =
        latest ? read_channel(proof, entry->channel, entry->channel_value) : COMPLETION_UNKNOWN;
    if (start == COMPLETION_UNKNOWN)
        return COMPLETION_UNKNOWN;

    uint32_t phase = counter % PHASES, use = (uint32_t)(PHASES * entry->value);
    bool is_possible = entry->value && entry->value <= latest &&
                       !has_reached(counter, PHASES * (latest + 1)) &&
                       (!counter || phase == PHASE_STARTED || phase == PHASE_FINISHED);
    bool is_done = has_reached(counter, use + PHASE_FINISHED);
    proof->has_launch = true;
    proof->knows_phases |= counter == use + PHASE_STARTED && start == COMPLETION_DONE;
    proof->is_refuted |= !is_possible || (is_done && start != COMPLETION_DONE);
    return is_done ? COMPLETION_DONE : COMPLETION_PENDING;
}

static enum completion read_entry(struct event_proof *proof, const struct entry *entry)
{
    return entry->kind == ENTRY_OF_LAUNCH    ? read_launch(proof, entry)
           : entry->kind == ENTRY_OF_CHANNEL ? read_channel(proof, entry->owner, entry->value)
                                             : COMPLETION_UNKNOWN;
}

static bool values_rise(struct later_events *later, const struct entry *entry)
{
    bool is_launch = entry->kind == ENTRY_OF_LAUNCH;
    uint64_t channel = is_launch ? entry->channel : entry->owner;
    uint64_t value = is_launch ? entry->channel_value : entry->value;
    bool rises = channel != later->channel || value <= later->value;
    later->channel = channel;
    later->value = value;
    return rises;
}

enum completion event_memory_read(struct event_proof *proof, struct later_events *later,
                                  CUevent event)
{
    struct entry_list list;
    struct entry entry;
    if (!find_entries(&list, event))
        return COMPLETION_UNKNOWN;
    enum completion whole = COMPLETION_DONE, part;
    for (size_t i = 0; i < list.count && whole != COMPLETION_PENDING; i++) {
        bool is_readable = peek(&entry, list.entries + i * sizeof entry, sizeof entry);
        part = is_readable ? read_entry(proof, &entry) : COMPLETION_UNKNOWN;
        whole = part == COMPLETION_DONE ? whole : part;
    }
    /* With several entries, some are those of other streams. */
    if (list.count == 1 && whole != COMPLETION_UNKNOWN)
        proof->is_refuted |= !values_rise(later, &entry);
    proof->is_refuted |= later->has_done && whole == COMPLETION_PENDING;
    later->has_done |= whole == COMPLETION_DONE;
    return whole;
}

void event_memory_check(struct event_proof *proof, CUevent completed)
{
    event_memory_read(proof, &(struct later_events){.has_done = true}, completed);
    struct entry_list list;
    if (!find_entries(&list, completed))
        return;
    /* A query that succeeds empties the list, but leaves its first entry's owner and value. */
    for (size_t i = 0; i == 0 || i < list.count; i++) {
        struct entry entry;
        struct event_proof own = {.channel_offset = proof->channel_offset,
                                  .searches = proof->searches};
        if (peek(&entry, list.entries + i * sizeof entry, sizeof entry) &&
            read_launch(&own, &entry) == COMPLETION_DONE && !own.is_refuted)
            proof->has_launch = proof->knows_phases = true;
    }
}

/* The phases are known from a launch that has just started, or that is known to have finished.
 * Without launches, some entry must hold the value of its channel's latest work. */
bool event_memory_is_believed(const struct event_proof *proof)
{
    return !proof->is_refuted && (proof->has_launch ? proof->knows_phases : proof->knows_values);
}
