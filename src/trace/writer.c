#include "trace/writer.h"

#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Small at first, since most processes write little and a killed one keeps its reserve. */
enum {
    SMALLEST_WINDOW = 64 << 10,
    LARGEST_WINDOW = 1 << 20
};

static int reopen(const struct trace_writer *writer, int *file)
{
    *file = open(writer->path, O_RDWR | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK);
    if (*file < 0)
        return errno;
    struct stat status;
    if (fstat(*file, &status) == 0 && status.st_dev == writer->device &&
        status.st_ino == writer->inode)
        return 0;
    close(*file);
    return ESTALE;
}

/* Touching a mapped page that has no block raises SIGBUS, and growing a file past the process's
 * limit raises SIGXFSZ. Either would kill the program. */
static int reserve(int file, uint64_t offset, uint64_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur)
        return EFBIG;
    int error;
    do
        error = posix_fallocate(file, (off_t)offset, (off_t)size);
    while (error == EINTR);
    return error;
}

static void *map_privately_from_children(int file, uint64_t offset, uint64_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_DONTFORK);
    return memory;
}

static int move_window(struct trace_writer *writer, int file, size_t needed)
{
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t offset = writer->size / page * page;
    uint64_t size = offset / 8 < LARGEST_WINDOW ? offset / 8 : LARGEST_WINDOW;
    size = (SMALLEST_WINDOW + size + needed + page) / page * page;
    if (size > writer->limit - offset)
        size = writer->limit - offset;
    int error = reserve(file, offset, size);
    if (error)
        return error;
    char *window = map_privately_from_children(file, offset, size);
    if (!window)
        return errno;
#ifdef MADV_POPULATE_WRITE
    /* One call is much cheaper than a page fault for every 64 launches. */
    if (offset)
        madvise(window, size, MADV_POPULATE_WRITE);
#endif
    if (writer->window)
        munmap(writer->window, writer->window_size);
    writer->window = window;
    writer->window_offset = offset;
    writer->window_size = size;
    return 0;
}

static void release(struct trace_writer *writer)
{
    if (writer->window)
        munmap(writer->window, writer->window_size);
    if (writer->header)
        munmap(writer->header, sizeof *writer->header);
    free(writer->path);
    *writer = (struct trace_writer){0};
}

static int start_file(struct trace_writer *writer, int file)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return errno;
    writer->device = status.st_dev;
    writer->inode = status.st_ino;
    int error = move_window(writer, file, 0);
    if (error)
        return error;
    writer->header = map_privately_from_children(file, 0, sizeof *writer->header);
    if (!writer->header)
        return errno;
    writer->header->version = TRACE_VERSION;
    memcpy(writer->header->magic, TRACE_MAGIC, sizeof writer->header->magic);
    writer->size = sizeof *writer->header;
    return 0;
}

int trace_writer_open(struct trace_writer *writer, const char *path, uint64_t limit)
{
    *writer = (struct trace_writer){.path = alloc_string(path), .limit = limit};
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int error = file < 0 ? errno : start_file(writer, file);
    if (file >= 0)
        close(file);
    if (error)
        release(writer);
    return error;
}

static int make_room(struct trace_writer *writer, size_t size)
{
    if (writer->size + size <= writer->window_offset + writer->window_size)
        return 0;
    if (writer->size + size > writer->limit)
        return EOVERFLOW;
    int file;
    int error = reopen(writer, &file);
    if (error)
        return error;
    error = move_window(writer, file, size);
    close(file);
    return error;
}

int trace_writer_append(struct trace_writer *writer, const struct event *event)
{
    size_t size = event_size(event);
    int error = make_room(writer, size);
    if (error)
        return error;
    char *place = writer->window + (writer->size - writer->window_offset);
    memcpy(place + sizeof *event, event + 1, size - sizeof *event);

    /* The head goes last, in one store: until then a reader sees the end of the trace. */
    uint32_t head;
    memcpy(&head, event, sizeof head);
    __atomic_store_n((uint32_t *)place, head, __ATOMIC_RELEASE);
    writer->size += size;
    if (event->type == EVENT_END)
        writer->header->flags |= TRACE_CLOSED;
    return 0;
}

int trace_writer_close(struct trace_writer *writer)
{
    int file;
    int error = reopen(writer, &file);
    if (!error) {
        error = ftruncate(file, (off_t)writer->size) == 0 ? 0 : errno;
        close(file);
    }
    release(writer);
    /* Without a descriptor the file merely keeps its reserve. */
    return error == ENOENT || error == ESTALE || error == ELOOP ? error : 0;
}

void trace_writer_abandon(struct trace_writer *writer)
{
    writer->header->flags |= TRACE_ABANDONED;
    trace_writer_close(writer);
}

int trace_writer_rename(struct trace_writer *writer, const char *path)
{
    if (rename(writer->path, path) != 0)
        return errno;
    char *own_path = alloc_string(path);
    free(writer->path);
    writer->path = own_path;
    return 0;
}
