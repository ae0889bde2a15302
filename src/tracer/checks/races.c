#include "tracer/checks/races.h"

enum {
    MOST_LAUNCHES_KEPT = 16,
    MOST_POINTERS_KEPT = 4096,
    LARGEST_FLAG = 16
};

struct written {
    struct use use;
    uint32_t kernel;
    uint64_t arguments;
    bool may_be_chunked;
};

static bool is_unordered(const struct race_search *search, const struct use *earlier,
                         const struct use *use)
{
    return earlier->tick && earlier->stored.work.stream != use->stored.work.stream &&
           !clock_covers(&search->before, earlier->stored.work.stream, earlier->tick);
}

static bool writes(const struct use *use)
{
    return use->stored.flags & USE_WRITES;
}

static bool compare(struct race_search *search, const struct buffer *buffer,
                    const struct use *earlier, const struct use *use)
{
    bool races = (writes(earlier) || writes(use)) && is_unordered(search, earlier, use);
    if (races)
        ARRAY_APPEND(&search->found, (struct race){buffer->facts, {*earlier, *use}});
    return races;
}

static void keep_launch(struct stream_uses *uses, const struct use *use)
{
    FOR_EACH (kept, &uses->launches) {
        if (kept->stored.work.stream == use->stored.work.stream && writes(kept) == writes(use)) {
            *kept = *use;
            return;
        }
    }
    if (uses->launches.count == MOST_LAUNCHES_KEPT)
        ARRAY_DROP_FIRST(&uses->launches, 1);
    ARRAY_APPEND(&uses->launches, *use);
}

/* A pipeline may give every stage the buffer's start and the number of its chunk. Then writers run
 * side by side, or one kernel is launched with other arguments. */
static void keep_write(const struct race_search *search, struct stream_uses *uses,
                       const struct use *use, const struct given_pointer *pointer)
{
    if (map_count(&uses->written) == MOST_POINTERS_KEPT &&
        !MAP_FIND(&uses->written, pointer->address))
        return;
    struct written *last = MAP_INSERT(&uses->written, pointer->address, struct written);
    *last = (struct written){
        *use, pointer->kernel, pointer->arguments,
        last->may_be_chunked || is_unordered(search, &last->use, use) ||
            (last->kernel == pointer->kernel && last->arguments != pointer->arguments)};
}

void races_note_pointer(struct race_search *search, struct buffer *buffer, const struct use *given,
                        const struct given_pointer *pointer)
{
    if (pointer->type == POINTER_TO_VOLATILE)
        return;
    struct stream_uses *uses = &buffer->streams;
    struct use use = *given;
    use.stored.flags = pointer->type == POINTER_TO_OTHER ? USE_WRITES : 0;
    const struct written *last =
        pointer->type == POINTER_TO_CONST ? MAP_FIND(&uses->written, pointer->address) : NULL;
    if (!compare(search, buffer, &uses->whole_write, &use) &&
        !compare(search, buffer, &uses->whole_read, &use) && last && !last->may_be_chunked)
        compare(search, buffer, &last->use, &use);
    if (writes(&use))
        keep_write(search, uses, &use, pointer);
    keep_launch(uses, &use);
}

/* A host may well set or read a flag while a kernel runs. */
void races_note_transfer(struct race_search *search, struct buffer *buffer, const struct use *use)
{
    FOR_EACH (launch, &buffer->streams.launches)
        if (buffer->facts.size <= LARGEST_FLAG || compare(search, buffer, launch, use))
            break;
    *(writes(use) ? &buffer->streams.whole_write : &buffer->streams.whole_read) = *use;
}

void races_report(struct race_search *search)
{
    FOR_EACH (race, &search->found) {
        const struct work_event *earlier = &race->uses[0].stored.work,
                                *later = &race->uses[1].stored.work;
        record_buffer_event(
            EVENT_RACE,
            (struct buffer_event){.origin = {later->time, later->thread}, .buffer = race->buffer},
            race->uses, COUNT_OF(race->uses), (struct cause){{earlier->site, later->site}});
    }
    ARRAY_FREE(&search->found);
}
