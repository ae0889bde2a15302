/* The driver crashes if a context dies while a graph launch waits for room in its stream, and
 * markers fill that room sooner. So the tracer does the waiting, where a fault can be survived. */
#pragma once

#include "tracer/model/streams.h"

/* These need the lock. */
void backlog_add(struct stream *stream, const struct site *site);

/* Before a graph launch. It lets go of the lock meanwhile. */
void backlog_wait_for_room(struct stream *stream);
