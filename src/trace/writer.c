#include "trace/writer.h"

#include "base/threads.h"
#include "trace/tickets.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

/* The kernel that runs a package may be newer than the headers that it was built with. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
    LARGE_TRACE = 64 << 20,
    RESERVED_AHEAD = 8 << 20,
    READIED_AT_ONCE = 32 << 10,
    FAULTED_AT_ONCE = 256 << 10 /* the program's own mmap calls wait meanwhile */
};

struct file {
    int descriptor;
    uint64_t size; /* when it was opened; all of that has blocks */
};

struct reopening {
    struct trace_writer *writer;
    int (*step)(struct trace_writer *, struct chunk *, struct file);
    struct chunk *chunk;
    int error;
};

static void reopen(void *argument)
{
    struct reopening *job = argument;
    int file = open(job->writer->path, O_RDWR | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) {
        job->error = errno;
        return;
    }
    struct stat status;
    if (fstat(file, &status) != 0 || status.st_dev != job->writer->device ||
        status.st_ino != job->writer->inode)
        job->error = ESTALE;
    else
        job->error =
            job->step(job->writer, job->chunk, (struct file){file, (uint64_t)status.st_size});
    close(file);
}

/* Growing a file past the process's limit raises SIGXFSZ, which would kill the program. */
static bool may_grow_to(uint64_t size)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

/* Touching a mapped page that has no block raises SIGBUS. */
static int reserve(int file, uint64_t offset, uint64_t size)
{
    if (!may_grow_to(offset + size))
        return EFBIG;
    int error;
    do
        error = posix_fallocate(file, (off_t)offset, (off_t)size);
    while (error == EINTR);
    return error;
}

static size_t into_page(uint64_t offset)
{
    return offset % (uint64_t)sysconf(_SC_PAGESIZE);
}

/* Without MADV_RANDOM, a launch's first store can make the kernel read megabytes ahead. */
static void *map_part(int file, uint64_t offset, size_t size)
{
    size_t lead = into_page(offset);
    char *memory =
        mmap(NULL, lead + size, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)(offset - lead));
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, lead + size, MADV_DONTFORK);
    madvise(memory, lead + size, MADV_RANDOM);
    return memory + lead;
}

static int start_file(struct trace_writer *writer, int file)
{
    struct stat status;
    int error = fstat(file, &status) ? errno : reserve(file, 0, sizeof *writer->header);
    if (error)
        return error;
    writer->header = map_part(file, 0, sizeof *writer->header);
    if (!writer->header)
        return errno;
    writer->device = status.st_dev;
    writer->inode = status.st_ino;
    writer->header->end = sizeof *writer->header;
    writer->header->trace.version = TRACE_VERSION;
    memcpy(writer->header->trace.magic, TRACE_MAGIC, sizeof writer->header->trace.magic);
    return 0;
}

int trace_writer_open(struct trace_writer *writer, const char *path, uint64_t limit)
{
    *writer = (struct trace_writer){.limit = limit};
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return errno;
    int error = start_file(writer, file);
    close(file);
    if (!error)
        writer->path = alloc_string(path);
    return error;
}

/* The process may die between any two stores, so their order matters. */
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)

static int start_chunk(struct chunk *chunk, int file)
{
    chunk->header = map_part(file, chunk->offset, chunk->size);
    if (!chunk->header)
        return errno;
    chunk->used = sizeof *chunk->header;
    STORE(chunk->header->used, chunk->used);
    STORE(chunk->header->size, chunk->size);
    STORE(chunk->header->flags, chunk->is_kept ? CHUNK_KEPT : 0);
    return 0;
}

_Static_assert(sizeof(struct ring_header) + sizeof(struct chunk_header) +
                       sizeof(struct ticket_event) + EVENT_MAX_SIZE <=
                   SMALLEST_CHUNK,
               "any event fits the first chunk, which gives up room for the file's header");

/* Growing a file that ends inside a page waits for that page to be written back. */
static int grow(struct trace_writer *writer, struct chunk *chunk, struct file file)
{
    chunk->offset = writer->header->end;
    chunk->size -= chunk->offset % SMALLEST_CHUNK;
    chunk->ready = chunk->size;
    bool is_reserved = chunk->offset + chunk->size <= file.size;
    int error = is_reserved ? 0 : reserve(file.descriptor, chunk->offset, chunk->size);
    error = error ? error : start_chunk(chunk, file.descriptor);
    if (!error)
        STORE(writer->header->end, chunk->offset + chunk->size);
    return error;
}

static void raise_to(uint64_t *place, uint64_t value)
{
    if (value > *place)
        STORE(*place, value);
}

static uint32_t next_ready(const struct chunk *chunk)
{
    uint32_t ready = chunk->ready + READIED_AT_ONCE;
    ready -= (chunk->offset + ready) % SMALLEST_CHUNK;
    return ready < chunk->size ? ready : chunk->size;
}

/* Writing whole pages reads nothing. The header leads, so the write may stop anywhere. */
static int overwrite_next_part(struct trace_writer *unused, struct chunk *chunk, struct file file)
{
    (void)unused;
    _Alignas(SMALLEST_CHUNK) static char zeros[READIED_AT_ONCE];
    struct chunk_header empty = {chunk->size, sizeof empty};
    size_t lead = chunk->ready ? 0 : sizeof empty;
    struct iovec parts[] = {{&empty, lead}, {zeros, next_ready(chunk) - chunk->ready - lead}};
    if (!may_grow_to(chunk->offset + chunk->size))
        return EFBIG;
    /* Linux splits a write where its source is not mapped, and reads the page that it splits. */
    for (size_t i = 0; i < sizeof zeros; i += SMALLEST_CHUNK)
        (void)((volatile char *)zeros)[i];
    off_t offset = (off_t)(chunk->offset + chunk->ready);
    return pwritev(file.descriptor, parts, COUNT_OF(parts), offset) < 0 ? errno : 0;
}

void trace_writer_ready_more(struct trace_writer *writer, struct chunk *chunk)
{
    /* A failure only costs time. */
    run_file_job(reopen, &(struct reopening){writer, overwrite_next_part, chunk});
    chunk->ready = next_ready(chunk);
}

static int reuse(struct trace_writer *writer, struct chunk *chunk, struct file file)
{
    if (writer->ring_bytes < writer->limit / 4)
        return EOVERFLOW;
    struct chunk oldest = writer->ring.items[writer->oldest++];
    writer->ring_bytes -= oldest.size;
    if (writer->oldest > writer->ring.count / 2) {
        ARRAY_DROP_FIRST(&writer->ring, writer->oldest);
        writer->oldest = 0;
    }
    struct horizon *horizon = &writer->header->horizon;
    raise_to(&horizon->launches, oldest.end.launches);
    raise_to(&horizon->syncs, oldest.end.syncs);
    raise_to(&horizon->ticket, oldest.end.ticket);
    chunk->offset = oldest.offset;
    chunk->size = oldest.size;
    overwrite_next_part(writer, chunk, file);
    chunk->ready = next_ready(chunk);
    return start_chunk(chunk, file.descriptor);
}

int trace_writer_take(struct trace_writer *writer, struct chunk *chunk, uint32_t size, bool is_kept)
{
    *chunk = (struct chunk){.size = size, .is_kept = is_kept};
    struct reopening job = {writer, writer->header->end + size <= writer->limit ? grow : reuse,
                            chunk};
    run_file_job(reopen, &job);
    return job.error;
}

/* MADV_WILLNEED asks a disk or a server for many pages at once. */
void chunk_prefault(struct chunk *chunk)
{
    if (!chunk->header)
        return;
    size_t lead = into_page(chunk->offset);
    char *start = (char *)chunk->header - lead;
    for (size_t done = 0; done < lead + chunk->size; done += FAULTED_AT_ONCE) {
        size_t left = lead + chunk->size - done,
               size = left < FAULTED_AT_ONCE ? left : FAULTED_AT_ONCE;
        madvise(start + done, size, MADV_WILLNEED);
        madvise(start + done, size, MADV_POPULATE_WRITE);
    }
    chunk->ready = chunk->size;
}

void trace_writer_give_back(struct trace_writer *writer, struct chunk *chunk)
{
    if (!chunk->header)
        return;
    size_t lead = into_page(chunk->offset);
    munmap((char *)chunk->header - lead, lead + chunk->size);
    chunk->header = NULL;
    if (!chunk->is_kept) {
        ARRAY_APPEND(&writer->ring, *chunk);
        writer->ring_bytes += chunk->size;
        writer->unflushed += writer->header->end > LARGE_TRACE;
    }
}

bool trace_writer_plan_flush(struct trace_writer *writer, struct flush *flush)
{
    size_t held = writer->ring.count - writer->oldest;
    writer->unflushed = writer->unflushed < held ? writer->unflushed : held;
    if (writer->unflushed < FLUSHED_AT_ONCE)
        return false;
    flush->writer = *writer;
    memcpy(flush->chunks, writer->ring.items + writer->ring.count - writer->unflushed,
           sizeof flush->chunks);
    writer->unflushed -= FLUSHED_AT_ONCE;
    return true;
}

/* Not posix_fallocate: where that is emulated, it writes to pages that may be in use by then. */
static void reserve_ahead(const struct trace_writer *writer, struct file file)
{
    uint64_t end = __atomic_load_n(&writer->header->end, __ATOMIC_SEQ_CST);
    uint64_t size = file.size + RESERVED_AHEAD;
    size = size < writer->limit ? size : writer->limit;
    if (file.size < end + RESERVED_AHEAD && size > file.size && may_grow_to(size))
        fallocate(file.descriptor, 0, (off_t)file.size, (off_t)(size - file.size));
}

static int tend_file(struct trace_writer *writer, struct chunk *full, struct file file)
{
    reserve_ahead(writer, file);
    for (size_t i = 0; i < FLUSHED_AT_ONCE; i++)
        sync_file_range(file.descriptor, (off_t)full[i].offset, full[i].size,
                        SYNC_FILE_RANGE_WRITE);
    return 0;
}

void flush_start(struct flush *flush)
{
    run_file_job(reopen, &(struct reopening){&flush->writer, tend_file, flush->chunks});
}

bool chunk_append(struct chunk *chunk, uint64_t ticket, const struct event *event)
{
    if (!chunk->header || chunk->used + run_room_for(event) > chunk->ready)
        return false;
    chunk->used +=
        (uint32_t)run_put((char *)chunk->header + chunk->used, &chunk->end.ticket, ticket, event);
    __atomic_store_n(&chunk->header->used, chunk->used, __ATOMIC_RELEASE);
    return true;
}

void trace_header_mark(struct ring_header *header, uint32_t flag)
{
    __atomic_fetch_or(&header->trace.flags, flag, __ATOMIC_SEQ_CST);
}

static int trim(struct trace_writer *writer, struct chunk *unused, struct file file)
{
    (void)unused;
    uint64_t end = writer->header->end;
    return file.size > end && ftruncate(file.descriptor, (off_t)end) != 0 ? errno : 0;
}

int trace_writer_finish(struct trace_writer *writer)
{
    struct reopening job = {writer, trim};
    run_file_job(reopen, &job);
    return job.error == ENOENT || job.error == ESTALE || job.error == ELOOP ? job.error : 0;
}
