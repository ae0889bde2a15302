/* CUDA's events: where each was recorded, as far as that is certain, and who waits for it. */
#pragma once

#include "tracer/model/threads.h"

/* These need the lock. */

/* Zeroed unless the event is known to be there. */
struct stream_point event_point(CUevent event);
bool event_is_still_at(CUevent event, const struct stream_point *point);

/* Around a call that records the event at no point that the tracer knows. Null is ignored. */
void event_record_begins(CUevent event);
void event_record_ends(CUevent event);

/* A graph records it, whenever it is replayed. */
void event_given_to_graph(CUevent event);

extern const struct handlers QUERY_STREAM, QUERY_EVENT, RECORD_EVENT, RECORD_CONTEXT,
    WAIT_FOR_EVENT, CONTEXT_WAITS_FOR_EVENT, SHARE_EVENT, DESTROY_EVENT;
