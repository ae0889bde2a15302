/* CUDA's events: where each was recorded, as far as that is certain. */
#pragma once

#include "tracer/model/threads.h"

/* Zeroed unless the event is known to be there. */
struct stream_point event_point(CUevent event);
bool event_is_still_at(CUevent event, const struct stream_point *point);

/* Around a call that records the event, which may be null. The first returns the version for the
 * point, or 0 if another call could have the last say. The point is null if it is not known. */
uint64_t event_record_begins(CUevent event);
void event_record_ends(CUevent event, const struct stream_point *point);

/* A graph records it, whenever it is replayed. */
void event_given_to_graph(CUevent event);

/* With another process or API. */
void event_note_shared(CUevent event);
bool event_is_shared(CUevent event);

void event_destroyed(CUevent event);
