/* The allocations that the checks know of, by address, and the work that was given each. */
#pragma once

#include "base/id_table.h"
#include "base/map.h"
#include "tracer/checks/backing.h"
#include "tracer/guard/locks.h"
#include "tracer/journal/evidence.h"
#include "tracer/journal/occasions.h"

/* Guards every buffer that can be found by its address, and the lists of freed ones. */
extern struct lock buffers_lock;

enum {
    MOST_WRITERS = 8
};

struct use {
    struct buffer_use stored;
    struct occasion_note occasion;
    uint64_t tick; /* its place in the order that check=streams follows; 0 if it has none */
};

/* It belongs to races.c. */
struct stream_uses {
    struct use whole_write, whole_read; /* the last copies or memsets */
    ARRAY(struct use) launches;         /* each stream's last, and its last that could write */
    struct map written;                 /* by pointer */
};

enum buffer_state {
    BUFFER_CLAIMED, /* one thread is making, freeing or releasing it, and alone may change it */
    BUFFER_LIVE,
    BUFFER_QUEUED,  /* freed, in the order of a stream that has not got there */
    BUFFER_RESTING, /* freed, but its memory is still there */
    BUFFER_GONE,
};

struct buffer {
    struct pointer_facts facts;
    struct backing backing;
    struct context *context;
    uint64_t serial;
    enum buffer_state state;
    bool is_listed; /* it can be found by its address */
    bool is_from_pool, is_tensor, is_in_graph;
    bool is_wide; /* padded, with as many pattern bytes behind it as a guard would cover */

    CUdeviceptr stand_in; /* the byte that the program's own call allocated */
    CUevent event;        /* behind its fill or its free, if those are in a stream's order */
    struct origin freed;
    uint8_t pattern; /* 0 while there is none */
    bool was_overrun;

    struct use writers[MOST_WRITERS]; /* the last from each site, oldest first */
    uint32_t writer_count, writers_left_out;
    struct stream_uses streams;
};

static inline bool buffer_holds(const struct buffer *buffer, uint64_t address)
{
    return address - buffer->facts.base < buffer->facts.size;
}

/* It gives the buffer its serial number. Others that were at its addresses are no longer found. */
void buffers_add(struct buffer *buffer) NEEDS(buffers_lock);

/* Frees it too. */
void buffers_remove(struct buffer *buffer) NEEDS(buffers_lock);

/* The one whose reach holds the address, in any state, or null. */
struct buffer *buffers_around(uint64_t address) NEEDS(buffers_lock);

/* The live one that holds the address, or null. */
struct buffer *buffers_live_at(uint64_t address) NEEDS(buffers_lock);

/* The visitor must not add or remove any. */
void buffers_visit(void (*visit)(struct buffer *buffer, void *data), void *data)
    NEEDS(buffers_lock);

void buffer_note_writer(struct buffer *buffer, const struct use *use) NEEDS(buffers_lock);

/* Takes one of the types that have a struct buffer_event. No lock may be held. */
void record_buffer_event(enum event_type type, struct buffer_event fixed, const struct use *uses,
                         size_t count, struct cause cause);
