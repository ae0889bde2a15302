#include "tracer/journal/trace_file.h"

#include "base/paths.h"
#include "protocol/gate.h"
#include "tracer/guard/guard.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_NAMES_TRIED = 10000
};

static struct lock lock = LOCK(RANK_FILE);
static struct trace_writer writer GUARDED_BY(lock);
static struct ring_header *_Atomic header; /* null unless writing goes on; it is never unmapped */
static char *_Atomic problem;

bool trace_file_is_open(void)
{
    return atomic_load_explicit(&header, memory_order_relaxed);
}

void trace_file_mark(uint32_t flag)
{
    struct ring_header *open = header;
    if (open)
        trace_header_mark(open, flag);
}

void trace_file_abandon(void)
{
    trace_file_mark(TRACE_ABANDONED);
    header = NULL;
}

static void stop(int error) NEEDS(lock)
{
    trace_file_abandon();
    const char *cause = error == ENOENT || error == ESTALE ? "it was removed or replaced"
                        : error == EOVERFLOW
                            ? "trace-limit is too small for its stacks and findings"
                            : strerror(error);
    problem = alloc_format("the trace %s cannot be written: %s", writer.path, cause);
}

/* Process ids repeat, in containers and over time, and an earlier trace is never overwritten. */
static int open_unused_name(struct trace_writer *opened, const char *folder, const char *host)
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
        error = trace_writer_open(opened, path.bytes, tracer_options.trace_limit);
        text_free(&path);
    }
    return error;
}

void trace_file_open(const char *host)
{
    if (!tracer_options.dir)
        return;
    struct trace_writer opened = {0};
    int error = make_folders(tracer_options.dir);
    if (!error)
        error = open_unused_name(&opened, tracer_options.dir, host);
    const char *spare = gate_variable(SPARE_FOLDER_VARIABLE);
    if (error == EACCES && spare && open_unused_name(&opened, spare, host) == 0)
        error = 0;
    if (error) {
        problem =
            alloc_format("no trace can be written in %s: %s", tracer_options.dir, strerror(error));
        return;
    }
    if (gate_exists())
        gate_hand_over(opened.path);
    lock_take(&lock);
    writer = opened;
    header = writer.header;
    lock_release(&lock);
}

void trace_file_take(struct chunk *chunk, uint32_t size, bool is_kept)
{
    lock_take(&lock);
    int error = header ? trace_writer_take(&writer, chunk, size, is_kept) : 0;
    if (error)
        stop(error);
    lock_release(&lock);
}

void trace_file_ready_more(struct chunk *chunk)
{
    lock_take(&lock);
    trace_writer_ready_more(&writer, chunk);
    lock_release(&lock);
}

void trace_file_give_back(struct chunk *chunk)
{
    lock_take(&lock);
    trace_writer_give_back(&writer, chunk);
    lock_release(&lock);
}

void trace_file_flush(void)
{
    struct flush flush;
    lock_take(&lock);
    bool is_due = header && trace_writer_plan_flush(&writer, &flush);
    lock_release(&lock);
    if (is_due)
        flush_start(&flush);
}

char *trace_file_take_problem(void)
{
    return atomic_exchange(&problem, NULL);
}

void trace_file_close(void)
{
    lock_take(&lock);
    int error = header ? trace_writer_finish(&writer) : 0;
    if (error)
        stop(error);
    header = NULL;
    lock_release(&lock);
}

UNCHECKED void trace_file_forget(void)
{
    lock = (struct lock)LOCK(RANK_FILE);
    writer = (struct trace_writer){0};
    header = NULL;
    problem = NULL;
}
