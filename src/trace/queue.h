/* The work that one stream has not been seen to finish, and which of it could be running. The
 * collector and the rules each keep their own, from the same events. */
#pragma once

#include "base/array.h"
#include "trace/events.h"

/* With markers, progress keeps a queue far shorter. */
enum {
    MOST_QUEUED = 16384
};

struct queued_work {
    struct work_event work;
    uint32_t label;
    bool can_fault;

    /* Only the collector fills these in. */
    bool may_wait_outside; /* for another context */
    uint32_t weight;       /* its share of the driver's queue */
    uint32_t marked_graph; /* how to read the markers inside it; 0 for none */
};

/* A zeroed queue is empty. */
struct queue {
    ARRAY(struct queued_work) work; /* unfinished from `first` on */
    size_t first;
    uint64_t marker, finished;
    uint64_t folded_through; /* older repeats of a site, up to here, were dropped to save memory */
    size_t left_by_folding;
};

static inline size_t queue_length(const struct queue *queue)
{
    return queue->work.count - queue->first;
}

/* It folds a queue that has reached the length `most`. */
void queue_add(struct queue *queue, const struct queued_work *work, size_t most);
void queue_advance(struct queue *queue, uint64_t marker, uint64_t finished);

/* Frees its work, and keeps its progress. */
void queue_forget(struct queue *queue);

struct work_list {
    ARRAY(struct queued_work) work; /* the caller frees it */
    bool folded;
};

enum work_choice {
    WORK_UNFINISHED,
    WORK_POSSIBLY_RUNNING,
    WORK_POSSIBLY_FAULTING, /* leaves out what only holds its stream */
};

/* Work above the sequence number `last_free` waits for another stream. */
void queue_list(struct work_list *list, const struct queue *queue, uint64_t last_free,
                enum work_choice choice);

/* By sequence. */
void work_list_sort(struct work_list *list);
