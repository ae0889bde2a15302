/* check=unwritten: new device memory gets a pattern, and copies to the host are searched for it. */
#pragma once

#include "tracer/checks/buffers.h"
#include "tracer/model/stream.h"

/* Queues the fill on the stream. */
void unwritten_poison(const struct buffer *buffer, CUstream stream);

/* After a copy was accepted. The stream is null if the copy has finished. */
void unwritten_note_copy(const struct details *details, const struct use *use,
                         struct stream *stream);

/* Searches the copies that have finished since. */
void unwritten_advance(void);
