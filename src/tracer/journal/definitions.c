#include "tracer/journal/definitions.h"

#include "base/clock.h"
#include "protocol/gate.h"
#include "tracer/guard/guard.h"
#include "tracer/host/log_output.h"
#include "tracer/journal/trace_file.h"
#include "tracer/live/live.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    LONGEST_STRING = 256 << 10,
    MOST_COMMAND_WORDS = 1024
};

static struct recorder {
    bool started, finished, publishing;
    uint64_t start;
    struct diagnosis diagnosis;
    struct map strings, sites; /* to their ids */
    uint32_t last_sites[4096]; /* by stack, modulo their count */
    char *trace_problem;       /* not yet recorded */
} recorder;

uint64_t recorder_time(void)
{
    return clock_now(CLOCK_MONOTONIC) - recorder.start;
}

const struct diagnosis *recorded(void)
{
    return &recorder.diagnosis;
}

bool recorder_started(void)
{
    return recorder.started;
}

static void note_trace_problem(char *problem)
{
    if (problem) {
        recorder.trace_problem = problem;
        gate_tell(GATE_TRACE_LOST);
    }
}

/* Showing a finding records its frames, so this must not start again from within. */
static void publish(void)
{
    if (recorder.publishing)
        return;
    recorder.publishing = true;
    if (recorder.trace_problem) {
        diagnosis_not_traced(&recorder.diagnosis, recorder.trace_problem,
                             "make room, or choose another folder with the dir option");
        free(recorder.trace_problem);
        recorder.trace_problem = NULL;
    }
    live_log_findings();
    recorder.publishing = false;
}

void record(const struct event *event)
{
    if (recorder.finished)
        return;
    size_t findings = recorder.diagnosis.findings.count;
    note_trace_problem(trace_file_append(event));
    diagnosis_feed(&recorder.diagnosis, event);
    live_log_event(event);
    /* A definition may be part of a series, whose ids other definitions would upset. */
    bool is_definition = event->type <= EVENT_SITE || event->type == EVENT_GRAPH;
    if (recorder.diagnosis.findings.count > findings || (recorder.trace_problem && !is_definition))
        publish();
}

uint32_t record_string(const char *text)
{
    if (!text)
        return 0;
    size_t length = strnlen(text, LONGEST_STRING);
    uint32_t *id = map_insert(&recorder.strings, text, length, sizeof *id);
    if (!*id) {
        size_t words = (sizeof(struct string_event) + length) / EVENT_WORD + 1;
        struct string_event *event = alloc_zeroed(words * EVENT_WORD);
        event->head = (struct event){EVENT_STRING, (uint16_t)words};
        event->id = *id = NEXT_ID(strings);
        memcpy(event->text, text, length);
        record(&event->head);
        free(event);
    }
    return *id;
}

static bool sites_are_equal(const struct site *a, const struct site *b)
{
    return a->stack == b->stack && a->kernel == b->kernel && a->kind == b->kind &&
           a->flags == b->flags && dims_are_equal(a->block, b->block) &&
           dims_are_equal(a->cluster, b->cluster);
}

uint32_t record_site(const struct site *site)
{
    /* Most stacks only ever have one site. */
    uint32_t *last = &recorder.last_sites[site->stack % COUNT_OF(recorder.last_sites)];
    if (*last && sites_are_equal(site, catalog_site(&recorder.diagnosis.catalog, *last)))
        return *last;
    uint32_t *id = MAP_INSERT(&recorder.sites, *site, uint32_t);
    if (!*id) {
        *id = NEXT_ID(sites);
        record(&(struct site_event){EVENT_HEAD(EVENT_SITE, site_event), *id, *site}.head);
    }
    return *last = *id;
}

void record_text(enum event_type type, const char *text)
{
    struct text_event event = {EVENT_HEAD(type, text_event), record_string(text), recorder_time()};
    record(&event.head);
}

static void record_failure(const char *reason, const char *help, bool provisional)
{
    struct not_traced_event event = {EVENT_HEAD(EVENT_NOT_TRACED, not_traced_event),
                                     .time = recorder_time(), .provisional = provisional};
    event.reason = record_string(reason);
    event.help = record_string(help);
    record(&event.head);
}

void record_not_traced(const char *reason, const char *help)
{
    record_failure(reason, help, false);
}

void record_perhaps_not_traced(const char *reason, const char *help)
{
    record_failure(reason, help, true);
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

void recorder_start(uint32_t process_flags)
{
    recorder.started = true;
    recorder.start = clock_now(CLOCK_MONOTONIC);
    struct process_event process = {EVENT_HEAD(EVENT_PROCESS, process_event),
                                    .pid = (uint32_t)getpid(), .start = clock_now(CLOCK_REALTIME),
                                    .rank = find_rank(), .flags = process_flags};
    char host[HOST_NAME_MAX + 1] = "", *directory = getcwd(NULL, 0);
    gethostname(host, sizeof host - 1);
    live_log_open();
    note_trace_problem(trace_file_open(host));
    process.host = record_string(host);
    process.directory = record_string(directory);
    free(directory);
    record(&process.head);
    record_command();
    publish();
}

void recorder_finish(int status)
{
    live_log_record_late_frames();
    record(&(struct end_event){EVENT_HEAD(EVENT_END, end_event), status, recorder_time()}.head);
    diagnosis_finish(&recorder.diagnosis);
    publish();
    note_trace_problem(trace_file_close());
    publish();
    recorder.finished = true;
    live_log_summary();
}

void recorder_give_up(const char *reason, bool has_lock)
{
    if (has_lock && recorder.finished)
        return;
    if (has_lock)
        trace_file_abandon();
    gate_tell(GATE_TRACE_LOST);
    char line[256];
    snprintf(line, sizeof line,
             "launchtrace: error[not-traced]: %s, and the program goes on without it\n", reason);
    log_output_write(line);
}

void recorder_forget(void)
{
    /* Another thread may have been changing any of this, so it is dropped and not freed. */
    recorder = (struct recorder){0};
    trace_file_forget();
    live_log_forget();
}
