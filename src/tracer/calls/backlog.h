/* The driver crashes if a context dies while a graph launch waits for room in its stream, and
 * markers fill that room sooner. So the tracer does the waiting, where a fault can be survived. */
#pragma once

#include "tracer/model/streams.h"

/* `nodes` is 0 for work that is no graph. */
uint32_t backlog_weight(uint32_t nodes);

/* Before a graph launch. */
void backlog_wait_for_room(struct stream *stream);
