/* The work that each stream has not been seen to finish, and which of it could be running. */
#pragma once

#include "base/array.h"
#include "trace/catalog.h"

struct queued_work {
    struct work_event work;
    uint32_t label;
};

struct dependency {
    uint64_t after; /* it holds back work with a higher sequence number */
    uint64_t marker;
    uint32_t other_stream;
};

struct queue {
    ARRAY(struct queued_work) work; /* unfinished from `first` on */
    size_t first;
    ARRAY(struct dependency) dependencies;
    uint64_t marker, finished;
    uint64_t folded_through; /* older repeats of a site, up to here, were dropped to save memory */
};

struct queues {
    ARRAY(struct queue) streams; /* by stream id, from 1 */
    uint64_t last_sequence;
};

struct work_list {
    ARRAY(struct queued_work) work; /* in order of sequence */
    bool folded;
};

enum work_choice {
    WORK_UNFINISHED,
    WORK_POSSIBLY_RUNNING,
    WORK_POSSIBLY_FAULTING, /* leaves out what only holds its stream */
};

void queues_feed(struct queues *queues, const struct event *event, uint32_t label);
bool queues_finished(const struct queues *queues, const struct work_event *work);

/* Context 0 means all. The caller frees the list's array. */
struct work_list queues_list(const struct queues *queues, const struct catalog *catalog,
                             uint32_t context, enum work_choice choice);

/* After a fault, no earlier work will be seen to finish. */
void queues_forget(struct queues *queues);
void queues_free(struct queues *queues);
