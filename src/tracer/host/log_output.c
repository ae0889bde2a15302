#include "tracer/host/log_output.h"

#include "base/alloc.h"
#include "base/paths.h"
#include "base/threads.h"
#include "tracer/guard/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PATIENCE_MS = 100,
    PATIENCE_AT_END_MS = 5000,
    STEPS_A_MS = 10,
    MOST_ROUTINE_BYTES = 4 << 20
};

struct piece {
    struct piece *next;
    size_t length, written;
    char text[];
};

static bool stderr_is_unusable;

static struct output {
    char *path;                   /* null for stderr */
    struct piece *_Atomic newest; /* those that no flush has taken yet */
    struct piece *oldest;         /* belongs to the thread that flushes */
    _Atomic size_t waiting_bytes;
    _Atomic bool is_flushing, is_stalled;
    bool has_dropped;
} output;

void log_output_avoid_stderr(void)
{
    stderr_is_unusable = true;
}

/* The file is opened for each write, because the program may close any descriptor. */
static int open_log_file(void)
{
    bool is_device = starts_with(output.path, "/dev/");
    return open(output.path,
                O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK |
                    (is_device ? 0 : O_NOFOLLOW),
                0600);
}

bool log_output_open(const char *pattern, struct text *problems)
{
    if (!pattern)
        return true;
    struct text expanded = {0};
    expand_file_pattern(&expanded, pattern);
    output.path = absolute_path(text_string(&expanded));
    text_free(&expanded);
    int file = open_log_file();
    if (file >= 0) {
        close(file);
        return false;
    }
    const char *cause = errno == ELOOP ? "it is a symbolic link" : strerror(errno);
    text_add(problems, "launchtrace: cannot write the log to ");
    text_add_printable(problems, output.path);
    text_format(problems, ", so it goes to stderr: %s\n", cause);
    free(output.path);
    output.path = NULL;
    return true;
}

void log_output_forget(void)
{
    output = (struct output){0};
}

struct target {
    int file;
    struct stat status;
};

struct visit {
    void (*use)(const struct target *, void *);
    void *data;
};

static void visit_target(void *argument)
{
    const struct visit *visit = argument;
    int own = output.path ? open_log_file() : -1;
    struct target target = {own >= 0 ? own : stderr_is_unusable ? -1 : STDERR_FILENO};
    if (fstat(target.file, &target.status) == 0)
        visit->use(&target, visit->data);
    if (own >= 0)
        close(own);
}

/* Does nothing if there is nowhere to write. */
static void with_target(void (*use)(const struct target *, void *), void *data)
{
    struct visit visit = {use, data};
    if (output.path)
        run_file_job(visit_target, &visit);
    else
        visit_target(&visit);
}

static void note_if_writable(const struct target *target, void *status)
{
    if (poll(&(struct pollfd){target->file, POLLOUT, 0}, 1, 0) > 0 && !output.is_stalled)
        *(struct stat *)status = target->status;
}

struct stat log_output_file(void)
{
    struct stat status = {0};
    with_target(note_if_writable, &status);
    return status;
}

/* Returns how much is done with, which includes what can never be written. */
static size_t write_while_there_is_room(const struct target *target, const char *text,
                                        size_t length, int patience_ms)
{
    bool can_stall = !S_ISREG(target->status.st_mode);
    size_t done = 0;
    while (done < length) {
        int ready =
            can_stall ? poll(&(struct pollfd){target->file, POLLOUT, 0}, 1, patience_ms) : 1;
        if (ready == 0)
            break;
        size_t size = can_stall && length - done > PIPE_BUF ? PIPE_BUF : length - done;
        ssize_t written = write(target->file, text + done, size);
        if (written < 0 && errno != EINTR && errno != EAGAIN)
            return length;
        done += written > 0 ? (size_t)written : 0;
    }
    return done;
}

struct writing {
    const char *text;
    size_t length, done;
    int patience_ms;
};

/* No signal may interrupt the wait, and a closed pipe or a file size limit must not send the
 * program one. */
static void write_without_signals(const struct target *target, void *argument)
{
    struct writing *job = argument;
    sigset_t all, before, pending, ours;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    sigpending(&pending);
    errno = 0;
    job->done = write_while_there_is_room(target, job->text, job->length, job->patience_ms);
    int caused = errno == EPIPE ? SIGPIPE : errno == EFBIG ? SIGXFSZ : 0;
    if (caused && !sigismember(&pending, caused)) {
        sigemptyset(&ours);
        sigaddset(&ours, caused);
        sigtimedwait(&ours, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static size_t write_quietly(const char *text, size_t length, int patience_ms)
{
    struct writing job = {text, length, .done = length, .patience_ms = patience_ms};
    with_target(write_without_signals, &job);
    return job.done;
}

void log_output_write(const char *text)
{
    write_quietly(text, strlen(text), PATIENCE_MS);
}

void log_output_add(const char *text)
{
    size_t length = strlen(text);
    struct piece *piece = alloc_zeroed(sizeof *piece + length + 1);
    piece->length = length;
    memcpy(piece->text, text, length + 1);
    output.waiting_bytes += length;
    piece->next = output.newest;
    while (!atomic_compare_exchange_weak(&output.newest, &piece->next, piece))
        continue;
}

void log_output_add_routine(const char *text)
{
    bool has_room = output.waiting_bytes < MOST_ROUTINE_BYTES;
    if (has_room)
        log_output_add(text);
    else if (!output.has_dropped)
        log_output_add(
            "launchtrace: lines are missing here, because nothing was reading the log\n");
    output.has_dropped = !has_room;
}

static void write_queue(int patience_ms)
{
    for (struct piece *piece = output.oldest ? NULL : atomic_exchange(&output.newest, NULL), *next;
         piece; piece = next) {
        next = piece->next;
        piece->next = output.oldest;
        output.oldest = piece;
    }
    for (struct piece *piece; (piece = output.oldest);) {
        piece->written += write_quietly(piece->text + piece->written,
                                        piece->length - piece->written, patience_ms);
        output.is_stalled = piece->written < piece->length;
        if (output.is_stalled)
            return;
        output.oldest = piece->next;
        output.waiting_bytes -= piece->length;
        free(piece);
    }
}

static void flush(int patience_ms)
{
    for (int step = 0; atomic_exchange(&output.is_flushing, true); step++) {
        if (step >= patience_ms * STEPS_A_MS) {
            output.is_stalled = true;
            return;
        }
        usleep(1000 / STEPS_A_MS);
    }
    bool had_backlog = output.oldest;
    write_queue(patience_ms);
    if (had_backlog && !output.oldest)
        write_queue(patience_ms);
    output.is_flushing = false;
}

void log_output_flush(void)
{
    if (output.waiting_bytes)
        flush(output.is_stalled ? 0 : PATIENCE_MS);
}

void log_output_flush_at_end(void)
{
    if (output.waiting_bytes)
        flush(PATIENCE_AT_END_MS);
}
