#include "tracer/journal/trace_file.h"

#include "base/alloc.h"
#include "base/paths.h"
#include "protocol/gate.h"
#include "trace/writer.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/compaction.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_NAMES_TRIED = 10000
};

static struct trace_writer writer;

static char *explain(const char *path, int error)
{
    const char *cause = error == ENOENT || error == ESTALE ? "it was removed or replaced"
                        : error == EOVERFLOW
                            ? "trace-limit is too small for its stacks and findings"
                            : strerror(error);
    return alloc_format("the trace %s cannot be written: %s", path, cause);
}

/* Process ids repeat, in containers and over time, and an earlier trace is never overwritten. */
static int open_unused_name(const char *folder, const char *host)
{
    int error = EEXIST;
    for (int attempt = 1; error == EEXIST && attempt <= MOST_NAMES_TRIED; attempt++) {
        struct text path = {0};
        text_format(&path, "%s/%s.%d", folder, strchr(host, '/') || !*host ? "host" : host,
                    getpid());
        if (attempt > 1)
            text_format(&path, ".%d", attempt);
        if (gate_run_name())
            text_format(&path, RUN_NAME_PREFIX "%s", gate_run_name());
        text_add(&path, TRACE_SUFFIX);
        error = trace_writer_open(&writer, path.bytes, tracer_options.trace_limit);
        text_free(&path);
    }
    return error;
}

char *trace_file_open(const char *host)
{
    if (!tracer_options.dir)
        return NULL;
    int error = make_folders(tracer_options.dir);
    if (!error)
        error = open_unused_name(tracer_options.dir, host);
    const char *spare = gate_variable(SPARE_FOLDER_VARIABLE);
    if (error == EACCES && spare && open_unused_name(spare, host) == 0)
        error = 0;
    if (!error && gate_exists())
        gate_hand_over(GATE_TRACE, writer.path);
    return error ? alloc_format("no trace can be written in %s: %s", tracer_options.dir,
                                strerror(error))
                 : NULL;
}

char *trace_file_append(const struct event *event)
{
    if (!writer.path)
        return NULL;
    bool is_full = writer.size + event_size(event) > writer.limit;
    int error = is_full ? compact_trace(&writer) : 0;
    if (is_full && !error && gate_exists())
        gate_hand_over(GATE_COMPACTED_TRACE, writer.path);
    if (!error)
        error = trace_writer_append(&writer, event);
    if (!error)
        return NULL;
    char *problem = explain(writer.path, error);
    trace_writer_abandon(&writer);
    return problem;
}

char *trace_file_close(void)
{
    if (!writer.path)
        return NULL;
    char *path = alloc_string(writer.path);
    int error = trace_writer_close(&writer);
    char *problem = error ? explain(path, error) : NULL;
    free(path);
    return problem;
}

void trace_file_abandon(void)
{
    if (writer.path)
        trace_writer_abandon(&writer);
}

void trace_file_forget(void)
{
    writer = (struct trace_writer){0};
}
