/* What becomes of a buffer with a backing once it is freed.
 *
 * Its memory is unmapped and its addresses stay reserved, so that a stale pointer faults. Unmapping
 * and mapping take about 130 us, so where frees come quickly the memory rests instead, and serves a
 * later allocation. It is still unmapped before any work that is given a pointer into it. */
#pragma once

#include "tracer/checks/buffers.h"

/* Takes a claimed buffer over. If it has an event, nothing is done to its memory before that. */
void quarantine_add(struct buffer *buffer);

/* Likewise for one that the program never had, or whose context has gone. */
void quarantine_discard(struct buffer *buffer);

/* Gives the claimed buffer a mapping of this size that has rested long enough, if there is one. It
 * keeps its pattern if that is where the buffer needs it. */
bool quarantine_reuse(struct buffer *buffer, uint64_t mapped_size);

/* Brings the buffer's account back within its limit, as far as that needs no wait for the GPU. */
void quarantine_trim(const struct buffer *buffer);

/* Waits a while for queued frees, if they hold more than the buffer's account allows. Returns
 * whether they no longer do. */
bool quarantine_wait_for_room(const struct buffer *buffer);

/* Goes on with the queued frees that their streams have reached. */
void quarantine_advance(void);

/* Whether any freed buffer still has its memory. It takes no lock. */
bool quarantine_holds_memory(void);

/* Takes the memory away, if the address is in a freed buffer. */
void quarantine_expose(uint64_t address);

/* Of all resting mappings. */
void quarantine_release_mappings(void);

/* Of queued frees too, for an allocation that has failed. It may wait for the GPU. */
void quarantine_release_all(void);
