/* Many traces, replayed and merged. The formats read this. */
#pragma once

#include "present/log.h"
#include "present/totals.h"
#include "report/activity.h"
#include "report/tables.h"
#include "suppress/suppressions.h"

#include <stdio.h>

struct replayed_finding {
    char *history; /* the events before it, for --last */
    struct shown_event shown;
    struct scene scene; /* the activity owns it */
};

struct process {
    struct diagnosis diagnosis;
    struct view view;
    struct process_tables tables;
    struct activity activity;                /* empty unless the format draws */
    ARRAY(struct replayed_finding) replayed; /* beside diagnosis.findings */
    ARRAY(struct shown_event) shown;
    ARRAY(uint64_t) repeats;               /* by stack, for the formats that show each event */
    bool recent_finished[RECENT_LAUNCHES]; /* beside diagnosis.recent */
    size_t index;
    bool is_damaged; /* its last finding says how */
};

/* A finding, with the processes that had the same one. */
struct entry {
    struct process *process; /* the earliest */
    struct finding *finding;
    struct replayed_finding *replayed;
    ARRAY(struct process *) processes;
    uint64_t count;
    const struct suppression *suppression; /* null unless it is accepted */

    /* Text shows one mistake once, however many labels it was made under. */
    size_t first_label;                      /* the index of the entry that is shown */
    uint64_t labels, count_under_all_labels; /* 0 but in that entry */
};

struct report;

struct format_writer {
    /* Each may be null. Events come while a trace is read, and the end after all are merged. */
    void (*begin)(struct report *report);
    void (*event)(struct report *report, struct process *process, const struct event *event);
    void (*end)(struct report *report);
    bool draws;
};

struct report {
    const struct options *options;
    const struct format_writer *writer;
    FILE *out;
    bool colour;
    bool closes_a_run; /* the processes have just shown their own logs */
    bool program_failed;
    int program_status;       /* of the command that `run` started */
    bool shows_every_process; /* a gate must not let the process filter hide a finding */

    struct symbols symbols;
    struct suppressions suppressions;
    ARRAY(struct process *) processes;
    struct process whole_run;    /* holds the findings that belong to no one process */
    ARRAY(struct entry) entries; /* earliest first */
    struct totals totals;
};

/* The caller fills in the first group of members, and may load suppressions. */
void report_begin(struct report *report);

/* Takes over `file`. A trace that cannot be read whole becomes a not-traced finding. */
void report_add_trace(struct report *report, const char *name, FILE *file);

/* Reads a trace, or every trace in and below a folder. Returns the number of files tried, or -1
 * with errno set if there is no such path. */
long report_add_path(struct report *report, const char *path);

/* Folds, suppresses, sorts and counts the findings. It may be called again after more are added. */
void report_merge(struct report *report);

/* Adds an entry, with an empty line after it, for each finding that none accepts yet. */
void report_suggest_suppressions(struct text *out, const struct report *report);

void report_free(struct report *report);

/* For work in the event that a format has just been given. */
struct occasion occasion_now(const struct process *process, const struct work_event *work);

/* Nanoseconds since 1970. */
uint64_t entry_time(const struct entry *entry);

#define DECLARE_WRITER(name, value, ending) extern const struct format_writer name##_WRITER;
FORMAT_TABLE(DECLARE_WRITER)

const struct format_writer *format_writer_for(enum format format);
