#include "tracer/journal/definitions.h"

#include "base/array.h"
#include "base/clock.h"
#include "tracer/guard/locks.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    LONGEST_STRING = 256 << 10,
    LONGEST_PIECE = EVENT_MAX_SIZE - sizeof(struct string_event) - 1,
    MOST_COMMAND_WORDS = 1024
};

struct first_site {
    uint32_t shape, id;
};

static struct lock lock = LOCK(RANK_DEFINITIONS);
static struct definitions {
    struct id_table strings;
    uint32_t last_site;
    struct id_table shapes;               /* sites without their stacks */
    ARRAY(struct first_site) first_sites; /* by stack; most have only one */
    struct id_table other_sites;
} defined GUARDED_BY(lock);
static _Atomic bool has_process;

static void record_piece(enum event_type type, uint32_t id, const char *text, size_t length)
{
    size_t size = (sizeof(struct string_event) + length) / EVENT_WORD * EVENT_WORD + EVENT_WORD;
    struct string_event *event = alloc_zeroed(size);
    *event = (struct string_event){EVENT_HEAD_OF(type, size), id};
    memcpy(event->text, text, length);
    record(&event->head);
    free(event);
}

uint32_t record_string(const char *text)
{
    if (!text)
        return 0;
    size_t length = strnlen(text, LONGEST_STRING);
    struct digest key = digest_of(text, length);
    lock_take(&lock);
    uint32_t *known = id_table_insert(&defined.strings, key);
    if (!*known) {
        *known = (uint32_t)defined.strings.count;
        for (; length > LONGEST_PIECE; length -= LONGEST_PIECE, text += LONGEST_PIECE)
            record_piece(EVENT_STRING_PIECE, 0, text, LONGEST_PIECE);
        record_piece(EVENT_STRING, *known, text, length);
    }
    uint32_t id = *known;
    lock_release(&lock);
    return id;
}

static uint32_t *place_of_id(const struct site *site, struct digest key) NEEDS(lock)
{
    struct site bare = *site;
    bare.stack = 0;
    uint32_t *shape = id_table_insert(&defined.shapes, digest_of(&bare, sizeof bare));
    *shape = *shape ? *shape : (uint32_t)defined.shapes.count;
    ARRAY_PAD(&defined.first_sites, (size_t)site->stack + 1, (struct first_site){0});
    struct first_site *first = &defined.first_sites.items[site->stack];
    first->shape = first->shape ? first->shape : *shape;
    return first->shape == *shape ? &first->id : id_table_insert(&defined.other_sites, key);
}

uint32_t record_site(const struct site *site, struct id_table *cache)
{
    struct digest key = digest_of(site, sizeof *site);
    uint32_t uncached = 0, *id = cache ? id_cache_insert(cache, key) : &uncached;
    if (*id)
        return *id;
    lock_take(&lock);
    uint32_t *known = place_of_id(site, key);
    if (!*known) {
        *known = ++defined.last_site;
        record(&(struct site_event){EVENT_HEAD(EVENT_SITE, site_event), *known, *site}.head);
    }
    *id = *known;
    lock_release(&lock);
    return *id;
}

void record_text(enum event_type type, const char *text)
{
    struct text_event event = {EVENT_HEAD(type, text_event), record_string(text), journal_time()};
    record(&event.head);
}

static void record_untraced(const char *reason, const char *help, bool provisional)
{
    struct not_traced_event event = {EVENT_HEAD(EVENT_NOT_TRACED, not_traced_event),
                                     .time = journal_time(), .provisional = provisional};
    event.reason = record_string(reason);
    event.help = record_string(help);
    record(&event.head);
}

void record_not_traced(const char *reason, const char *help)
{
    record_untraced(reason, help, false);
}

void record_perhaps_not_traced(const char *reason, const char *help)
{
    record_untraced(reason, help, true);
}

/* The innermost launcher comes first: torchrun often runs inside one Slurm or MPI task. */
static int32_t find_rank(void)
{
    static const char *const VARIABLES[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                            "SLURM_PROCID"};
    for (size_t i = 0; i < COUNT_OF(VARIABLES); i++) {
        const char *value = getenv(VARIABLES[i]);
        char *end = NULL;
        long rank = value ? strtol(value, &end, 10) : UNKNOWN;
        if (rank >= 0 && rank <= INT32_MAX && end != value && !*end)
            return (int32_t)rank;
    }
    return UNKNOWN;
}

static void record_command(void)
{
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file)
        return;
    char *word = NULL;
    size_t capacity = 0;
    for (int i = 0; i < MOST_COMMAND_WORDS && getdelim(&word, &capacity, '\0', file) > 0; i++)
        record_text(EVENT_COMMAND_WORD, word);
    free(word);
    fclose(file);
}

void record_process(uint32_t flags)
{
    char host[HOST_NAME_MAX + 1] = "", *directory = getcwd(NULL, 0);
    gethostname(host, sizeof host - 1);
    struct process_event process = {EVENT_HEAD(EVENT_PROCESS, process_event),
                                    .pid = (uint32_t)getpid(), .start = clock_now(CLOCK_REALTIME),
                                    .rank = find_rank(), .flags = flags};
    journal_start(host);
    process.host = record_string(host);
    process.directory = record_string(directory);
    free(directory);
    record(&process.head);
    has_process = true;
    record_command();
}

bool process_is_recorded(void)
{
    return has_process;
}

UNCHECKED void definitions_forget(void)
{
    lock = (struct lock)LOCK(RANK_DEFINITIONS);
    defined = (struct definitions){0};
    has_process = false;
}
