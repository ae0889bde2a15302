/* Events in, findings out. No CUDA calls, no I/O and no clock, so the live log and a later
 * report of the same events cannot disagree. */
#pragma once

#include "base/text.h"
#include "diagnose/finding.h"
#include "diagnose/queues.h"
#include "trace/catalog.h"
#include "trace/printf_figures.h"

struct printf_usage {
    struct map capacities; /* context -> bytes */
    struct map printers;   /* site -> struct queued_work, its latest launch that no sync covered */
    uint64_t capacity;     /* the largest; 0 if unknown */
    struct printf_figures total, since_sync, at_exit;
    struct printf_figures last_sync;
    ARRAY(uint32_t) last_sync_sites; /* those that could have printed */
};

struct listed_suspects {
    struct suspects_event heading; /* zeroed for no list */
    struct work_list list;
};

/* A failure, as it was the first time. */
struct failure {
    struct finding *finding; /* null if it raised none */
    uint32_t stack;
    uint64_t count;
};

/* What the tracer sends ahead of a fault or stall event. */
struct evidence {
    struct listed_suspects suspects[SUSPICIONS];
    ARRAY(struct argument_event) arguments; /* and the pointers inside them */
    struct access_event access;             /* these three are zeroed for none */
    struct guard_event guard;
    struct instruction_event instruction;
    ARRAY(struct frame_event) device_frames;
    struct map assert_holders; /* kernel -> likeness, as in their events */
    ARRAY(struct node_running_event) running_nodes;
    ARRAY(struct origin) waiters;
    uint32_t first_assert; /* string */
    uint64_t asserts;
    struct fault_sign_event sign; /* its error is 0 for none */
};

enum {
    RECENT_LAUNCHES = 5
};

/* A zeroed diagnosis is ready for a trace's first event. */
struct diagnosis {
    struct catalog catalog;
    struct queues queues;
    struct printf_usage printf;
    struct evidence evidence;

    ARRAY(struct finding *) findings;
    struct map causes;   /* cause -> struct finding * */
    struct map mistakes; /* a cause without its label -> a number from 1 */
    ARRAY(struct failure) failures;
    struct failure latest_failure; /* which the rules fill in */
    struct map refused_opt_ins;    /* kernel -> struct api_error_event */
    ARRAY(struct text_event) labels;
    ARRAY(uint32_t) remarks;                /* strings */
    uint32_t blind_spot;                    /* string: the first reason why calls may be missing */
    struct map ranges;                      /* thread -> struct occasion */
    struct host_access_event handled_crash; /* zeroed unless the program may have ended by it */
    struct not_traced_event provisional_failure;
    struct checks_event checks;

    uint64_t launches, syncs, dropped_events;
    struct work_event recent[RECENT_LAUNCHES]; /* by launch number, modulo their count */
    uint64_t time;                             /* of the latest event that has one */
    uint32_t label;
    uint32_t launching_thread;
    bool suspects_are_unnarrowed; /* those of the latest fault */
    bool numbers_may_vary; /* another run, or another tool, could number the launches otherwise */
    uint64_t hung_through; /* the last work before a hang, if nothing has finished since */
    bool faulted;
    bool exit_wait_gave_up;
    bool complete;
    int status; /* if complete */
};

/* Returns false for a definition that does not fit the earlier ones. */
bool diagnosis_feed(struct diagnosis *diagnosis, const struct event *event);

/* The NVTX ranges that the thread's latest work was in. They last until the next event. */
struct occasion diagnosis_ranges_of(const struct diagnosis *diagnosis, uint32_t thread);

/* Draws the conclusions that need the end of the trace. Call it once. */
void diagnosis_finish(struct diagnosis *diagnosis);

/* Raises not-traced for a cause outside the trace's events, such as damage. Help may be null. */
void diagnosis_not_traced(struct diagnosis *diagnosis, const char *reason, const char *help);

/* Words a kernel-fault's message anew, after its suspects have changed. */
void reword_fault(const struct catalog *catalog, struct finding *finding);

void diagnosis_free(struct diagnosis *diagnosis);
