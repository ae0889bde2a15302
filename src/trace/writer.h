/* Writes a trace through shared mappings, so that the file is valid whenever the process dies.
 * It holds no descriptor between calls: a program may close any descriptor and reuse its number.
 * Functions that return int give 0 or an errno value. */
#pragma once

#include "base/array.h"
#include "trace/events.h"
#include "trace/file.h"

#include <sys/types.h>

/* One thread at a time appends to a chunk, and needs nothing of the writer for that. */
struct chunk {
    struct chunk_header *header; /* null for no chunk */
    uint64_t offset;
    uint32_t size, used;
    uint32_t ready;     /* a store past this may have to wait for the disk */
    struct horizon end; /* its holder fills in the totals before giving it back */
    bool is_kept;
};

struct trace_writer {
    char *path;
    dev_t device;
    ino_t inode;
    struct ring_header *header;
    uint64_t limit;
    ARRAY(struct chunk) ring; /* full routine chunks, oldest first from `oldest` on */
    size_t oldest;
    uint64_t ring_bytes;
    size_t unflushed; /* the newest of the ring, in a large trace */
};

enum {
    FLUSHED_AT_ONCE = 4
};

struct flush {
    struct trace_writer writer; /* a copy, to find the file by */
    struct chunk chunks[FLUSHED_AT_ONCE];
};

/* Fails with EEXIST rather than touch a file or link that is already there. */
int trace_writer_open(struct trace_writer *writer, const char *path, uint64_t limit);

/* Gives an empty chunk. At the limit it is the oldest routine one, whatever its size. Fails with
 * EOVERFLOW where that would leave routine events under a quarter of the limit. */
int trace_writer_take(struct trace_writer *writer, struct chunk *chunk, uint32_t size,
                      bool is_kept);
void trace_writer_give_back(struct trace_writer *writer, struct chunk *chunk);

/* An old chunk's pages may have left memory, so only its start is ready. This readies enough more
 * for any event, or all that is left, without reading the disk. */
void trace_writer_ready_more(struct trace_writer *writer, struct chunk *chunk);

/* Left alone, the kernel writes most of a large trace to disk in one burst, which stalls launches.
 * The first of these returns true if full chunks are due to be written. The second starts that, and
 * reserves blocks for the chunks to come, since finding them can mean reading the disk. It may
 * block, and needs nothing of the writer. */
bool trace_writer_plan_flush(struct trace_writer *writer, struct flush *flush);
void flush_start(struct flush *flush);

/* This is much cheaper than a page fault for every 64 launches. It readies the whole chunk, and
 * reads the disk if it must. */
void chunk_prefault(struct chunk *chunk);

/* Returns false if there is no room that is ready, or no chunk. */
bool chunk_append(struct chunk *chunk, uint64_t ticket, const struct event *event);

/* Takes enum trace_flag. It needs no space, descriptor or lock. */
void trace_header_mark(struct ring_header *header, uint32_t flag);

/* Gives up the room that no chunk has taken. Reports a file that has been removed or replaced. */
int trace_writer_finish(struct trace_writer *writer);
