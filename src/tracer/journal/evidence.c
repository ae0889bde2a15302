#include "tracer/journal/evidence.h"

#include "trace/schema.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/journal/occasions.h"

static struct lock lock = LOCK(RANK_DETAIL);
static struct id_table ids GUARDED_BY(lock);
static ARRAY(uint64_t) counts GUARDED_BY(lock); /* by id, from 1 */
static _Atomic uint32_t label;

/* Under the lock, a failure has the same label here as in the order of the events. */
void record_label(const char *text)
{
    lock_take(&lock);
    label = record_string(text);
    record_text(EVENT_LABEL, text);
    lock_release(&lock);
}

uint32_t current_label(void)
{
    return label;
}

static struct digest key_of(enum event_type type, struct cause cause)
{
    struct {
        uint32_t type, label;
        struct cause cause;
    } key = {type, current_label(), cause};
    return digest_of(&key, sizeof key);
}

bool failure_is_new(enum event_type type, struct cause cause)
{
    lock_take(&lock);
    bool is_new = !*id_table_insert(&ids, key_of(type, cause));
    lock_release(&lock);
    return is_new;
}

uint32_t record_failure(struct event *event, struct cause cause, uint64_t *number)
{
    struct tally *tally = (struct tally *)event_tally(event);
    lock_take(&lock);
    uint32_t *id = id_table_insert(&ids, key_of(event->type, cause));
    if (!*id) {
        ARRAY_APPEND(&counts, 0);
        *id = (uint32_t)counts.count;
    }
    *tally = (struct tally){.failure = *id, .count = ++counts.items[*id - 1]};
    record_launch(event, number);
    lock_release(&lock);
    return tally->failure;
}

void restate_failures(void)
{
    lock_take(&lock);
    for (uint32_t i = 0; i < counts.count; i++)
        if (counts.items[i] > 1)
            record(&(struct tally_event){EVENT_HEAD(EVENT_TALLY, tally_event),
                                         .tally = {.failure = i + 1, .count = counts.items[i]}}
                        .head);
    lock_release(&lock);
}

size_t evidence_room(void)
{
    enum {
        LIMIT_BYTES_FOR_EACH = 2048
    };
    return tracer_options.trace_limit / LIMIT_BYTES_FOR_EACH;
}

void record_suspects(enum suspicion suspicion, struct work_list *list, uint32_t flags)
{
    enum {
        MOST_OCCASION_BYTES = 32 << 10
    };
    size_t written = 0;
    work_list_fold(list, evidence_room());
    FOR_EACH (queued, &list->work)
        if (written < MOST_OCCASION_BYTES)
            written += record_occasion((struct origin){queued->work.time, queued->work.thread},
                                       (struct occasion_note){queued->repeat, queued->ranges});
    record(&(struct suspects_event){EVENT_HEAD(EVENT_SUSPECTS, suspects_event), suspicion,
                                    (uint32_t)list->work.count,
                                    flags | (list->folded ? SUSPECTS_FOLDED : 0)}
                .head);
    FOR_EACH (queued, &list->work)
        record(&(struct suspect_event){EVENT_HEAD(EVENT_SUSPECT, suspect_event), suspicion,
                                       queued->label, .work = queued->work}
                    .head);
}

UNCHECKED void evidence_forget(void)
{
    lock = (struct lock)LOCK(RANK_DETAIL);
    label = 0;
    ids = (struct id_table){0};
    counts = (__typeof__(counts)){0};
}
