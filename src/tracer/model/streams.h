/* One stream's work: how far it has got, and what it waits for. */
#pragma once

#include "tracer/model/stream_markers.h"

/* True too if the stream has been released. */
bool stream_has_finished(struct stream_ref ref, uint64_t sequence);

/* Gives the work its sequence number, and its launch number if it is to have one, and records it.
 */
void stream_add_work(struct stream *stream, struct queued_work *queued, bool is_launch)
    NEEDS(stream->lock);

/* Notes that work up to `finished` is done, unless an unreached marker says otherwise, and records
 * any progress. Returns whether there was some. Events count as they were last queried. */
bool stream_advance(struct stream *stream, uint64_t finished) NEEDS(stream->lock);

/* Likewise, after a query of its events, unless the stream has been released. */
void stream_advance_to(struct stream_ref ref, uint64_t finished);

/* Records that the stream's next work waits for another's marker. Returns false if that is not
 * certain. */
bool stream_note_dependency(struct stream *stream, struct stream_ref other, uint64_t marker)
    NEEDS(stream->lock);

/* Before the stream's next work: wants a marker behind its waits, if one of them calls for it. */
void stream_want_fence(struct stream *stream) NEEDS(stream->lock);

/* Before a programmatic dependent launch, which may overlap the work that it has just waited for.
 */
void stream_forget_latest_waits(struct stream *stream) NEEDS(stream->lock);

void stream_list_work(struct stream *stream, struct work_list *list, enum work_choice choice)
    NEEDS(stream->lock);

/* After a fault, no earlier work will be seen to finish. */
void stream_forget_work(struct stream *stream) NEEDS(stream->lock);

/* Writes its unfinished launches again, with `record` or `record_kept`. If there are more than
 * `most`, it writes the oldest and the very last. */
void stream_restate(struct stream *stream, size_t most, void (*write)(const struct event *))
    NEEDS(stream->lock);

/* The last work before a stall, if nothing has finished since; else 0. */
uint64_t streams_hung_through(void);
void streams_note_stall(void);

/* Once a fault's suspects are listed. Earlier markers may never be reached, so a wait for one no
 * longer rules out any work. */
void streams_note_fault(void);
