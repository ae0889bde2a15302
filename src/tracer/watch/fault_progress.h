/* How far each stream had got when a context died. */
#pragma once

#include <stdbool.h>

/* Reads the markers, without a call to CUDA. Returns false if some events could not be read, so
 * that more work could have been running than written markers would show. */
bool read_progress_at_fault(void);
