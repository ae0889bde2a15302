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
    uint8_t kind; /* enum work_kind */

    /* Only the collector fills these in. */
    bool may_wait_outside; /* for another context */
    uint32_t weight;       /* its share of the driver's queue */
    uint32_t marked_graph; /* how to read the markers inside it; 0 for none */
    uint32_t executable;   /* of a replay */
    uint32_t ranges;       /* a handle for its NVTX ranges */
    uint64_t repeat;
};

/* Whether a process that ends before it has finished is not known to be clean. */
static inline bool work_counts_as_launch(const struct queued_work *queued)
{
    return queued->work.number || queued->kind == WORK_UNKNOWN;
}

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

/* Returns the place for new work, which the caller fills. */
struct queued_work *queue_add(struct queue *queue);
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

/* The GPU has reached no marker above `furthest`. Work above the sequence number `last_free` waits
 * for another stream. */
void queue_list(struct work_list *list, const struct queue *queue, uint64_t furthest,
                uint64_t last_free, enum work_choice choice);

/* Drops older repeats of a site until at most `most` are left, or there are no more. */
void work_list_fold(struct work_list *list, size_t most);

/* By sequence. */
void work_list_sort(struct work_list *list);
