/* A diagnosis as events, so that a trace can drop its old routine events and lose no conclusion. */
#pragma once

#include "diagnose/diagnosis.h"

/* Whether later events need this one itself, rather than its effect on the checkpoint. */
bool event_outlives_checkpoint(const struct event *event);

/* Emits the events that, after those that outlive it, bring a new diagnosis to the same totals,
 * findings and unfinished work. `dropped` counts the events that they newly stand for. */
void checkpoint_write(const struct diagnosis *diagnosis, uint64_t dropped,
                      void (*emit)(const struct event *, void *), void *data);
