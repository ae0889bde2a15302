#include "tracer/journal/compaction.h"

#include "diagnose/checkpoint.h"
#include "trace/reader.h"

#include <errno.h>
#include <unistd.h>

/* The latest quarter of the limit is kept as it is. */
enum {
    KEPT_SHARE = 4
};

struct copy {
    struct trace_writer writer;
    int error;
};

static void copy_event(const struct event *event, void *data)
{
    struct copy *copy = data;
    if (!copy->error)
        copy->error = trace_writer_append(&copy->writer, event);
}

/* These only make sense just before a fault or a stall, so the cut must not follow one. */
static bool is_evidence(const struct event *event)
{
    return event->type == EVENT_ARGUMENT || event->type == EVENT_NODE_RUNNING ||
           event->type == EVENT_WAITER || event->type == EVENT_ASSERT ||
           event->type == EVENT_FAULT_SIGN;
}

static void copy_trace(struct trace_reader *reader, struct copy *copy, uint64_t cut)
{
    struct diagnosis diagnosis = {0};
    uint64_t dropped = 0;
    bool may_cut = true;
    const struct event *event;
    while ((reader->offset < cut || !may_cut) && (event = trace_reader_next(reader))) {
        diagnosis_feed(&diagnosis, event);
        if (event_outlives_checkpoint(event))
            copy_event(event, copy);
        else
            dropped = event->type == EVENT_DROPPED ? 0 : dropped + 1;
        may_cut = !is_evidence(event);
    }
    checkpoint_write(&diagnosis, dropped, copy_event, copy);
    diagnosis_free(&diagnosis);
    while ((event = trace_reader_next(reader)))
        copy_event(event, copy);
}

static int rewrite(const struct trace_writer *old, struct copy *copy)
{
    FILE *file = fopen(old->path, "rbe");
    if (!file)
        return errno;
    struct trace_reader reader;
    if (trace_reader_open(&reader, file))
        copy_trace(&reader, copy, old->size - old->size / KEPT_SHARE);
    bool is_whole = !reader.problem[0] && reader.offset == old->size;
    trace_reader_close(&reader);
    if (!is_whole)
        return ESTALE;
    /* A trace that stays nearly full would be rewritten at every event. */
    bool has_room = copy->writer.size < old->limit - old->limit / 8;
    return copy->error ? copy->error : has_room ? 0 : EOVERFLOW;
}

int compact_trace(struct trace_writer *writer)
{
    char *path = alloc_format("%s.part", writer->path);
    struct copy copy = {0};
    int error = trace_writer_open(&copy.writer, path, writer->limit);
    if (!error) {
        error = rewrite(writer, &copy);
        error = error ? error : trace_writer_rename(&copy.writer, writer->path);
        trace_writer_close(error ? &copy.writer : writer);
        if (error)
            unlink(path);
        else
            *writer = copy.writer;
    }
    free(path);
    return error;
}
