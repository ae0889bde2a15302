#include "tracer/watch/fault_progress.h"

#include "cuda/undocumented/event_memory.h"
#include "tracer/model/stream_table.h"

enum {
    MOST_CHECKED = 8 /* events of a stream that are known to be complete */
};

struct reading {
    struct stream_ref stream;
    uint64_t reached, unreached; /* markers; 0 for none */
    bool has_gap;                /* between those two */
};

struct survey {
    struct event_proof proof;
    ARRAY(struct reading) readings;
};

static bool read_stream(struct stream *stream, void *data) NEEDS(stream->lock)
{
    struct survey *survey = data;
    const struct event_markers *markers = &stream->events;
    struct reading reading = {stream_ref_to(stream)};
    struct later_events later = {0};
    if (stream->context->destroyed || !event_markers_pending(markers))
        return false;
    for (size_t i = markers->list.count; i-- > markers->first_pending;) {
        struct event_marker marker = markers->list.items[i];
        enum completion completion = event_memory_read(&survey->proof, &later, marker.event);
        if (reading.reached)
            continue;
        if (completion == COMPLETION_DONE) {
            reading.reached = marker.sequence;
            continue;
        }
        reading.has_gap = completion == COMPLETION_UNKNOWN;
        reading.unreached = reading.has_gap ? reading.unreached : marker.sequence;
    }
    ARRAY_APPEND(&survey->readings, reading);
    return false;
}

static bool check_stream(struct stream *stream, void *proof) NEEDS(stream->lock)
{
    const struct event_markers *markers = &stream->events;
    size_t reached = stream->context->destroyed ? 0 : event_markers_reached(markers);
    for (size_t i = 1; i <= reached && i <= MOST_CHECKED; i++)
        event_memory_check(proof, markers->list.items[markers->first_pending - i].event);
    return false;
}

static void apply(const struct reading *reading, bool is_believed)
{
    struct stream *stream = reading->stream.stream;
    lock_take(&stream->lock);
    if (stream->id == reading->stream.id) {
        stream_note_reached(stream, is_believed ? reading->reached : 0);
        stream->unreached_at_fault = is_believed ? reading->unreached : 0;
    }
    lock_release(&stream->lock);
}

bool read_progress_at_fault(void)
{
    struct survey survey = {0};
    streams_visit(BUSY_STREAMS, read_stream, &survey);
    if (survey.readings.count)
        streams_visit(BUSY_STREAMS, check_stream, &survey.proof);
    bool is_believed = event_memory_is_believed(&survey.proof), is_exact = true;
    FOR_EACH (reading, &survey.readings) {
        apply(reading, is_believed);
        is_exact &= is_believed && !reading->has_gap;
    }
    ARRAY_FREE(&survey.readings);
    streams_advance();
    return is_exact;
}
