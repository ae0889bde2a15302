/* A stream's markers, written or events. Each stands behind some work, and has its sequence number.
 */
#pragma once

#include "tracer/guard/guard.h"
#include "tracer/model/stream.h"

static inline bool markers_are_written(void)
{
    return tracer_options.marker_method == METHOD_WRITE;
}

/* As the stream is defined and released. */
void stream_markers_begin(struct stream *stream) NEEDS(stream->lock);
void stream_markers_end(struct stream *stream) NEEDS(stream->lock);

/* Queueing a marker calls CUDA, so it takes two steps. The first returns the sequence number 0 if
 * there is nothing to do or another thread is doing it. */
struct event_marker stream_claim_marker(struct stream *stream) NEEDS(stream->lock);
void stream_queue_marker(struct stream *stream, struct event_marker claimed);

/* Learns which events have been reached. It calls CUDA, and disturbs no capture. */
void stream_query_events(struct stream_ref ref);
void stream_query_events_of(const struct stream_ref *refs, size_t count);

/* The last marker that is known to have been reached. */
uint64_t stream_read_marker(struct stream *stream) NEEDS(stream->lock);
void stream_note_reached(struct stream *stream, uint64_t marker) NEEDS(stream->lock);

/* No marker above this had been reached at the last look, or at the fault. */
uint64_t stream_furthest_marker(const struct stream *stream, bool at_fault);

/* Whether the last look found that one had not been reached. */
static inline bool stream_awaits_marker(const struct stream *stream)
{
    return stream_furthest_marker(stream, false) < stream->marker_queued;
}

/* Whether waiting may yet show one to be reached. Another thread's look may have outdated the last.
 */
static inline bool stream_may_await_marker(const struct stream *stream) NEEDS(stream->lock)
{
    return stream_awaits_marker(stream) ||
           (!stream->refuses_markers && stream->marker_seen < stream->marker_queued);
}
