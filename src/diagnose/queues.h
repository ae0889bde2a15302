/* Every stream's unfinished work, as the events show it. It says what was in flight when a trace
 * ends, and gives the suspects where the trace does not list them. */
#pragma once

#include "trace/catalog.h"
#include "trace/queue.h"

/* A zeroed one is empty. */
struct queues {
    struct map streams; /* id -> struct stream_queue */
    struct stream_queue *latest;
    uint64_t last_sequence;
};

void queues_feed(struct queues *queues, const struct catalog *catalog, const struct event *event,
                 uint32_t label);
bool queues_finished(const struct queues *queues, const struct work_event *work);

/* Context 0 means all. */
struct work_list queues_list(const struct queues *queues, const struct catalog *catalog,
                             uint32_t context, enum work_choice choice);

/* After a fault, no earlier work will be seen to finish. */
void queues_forget(struct queues *queues);
void queues_free(struct queues *queues);
