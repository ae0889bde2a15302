/* Whatever a stream runs or waits for: from the call to its event and its marker. */
#pragma once

#include "base/rare.h"
#include "tracer/model/call.h"

struct site work_site(const struct details *details, uint32_t kernel, uint32_t stack);

/* After a call that may have queued anything, anywhere in its context. */
RARE void work_note_unknown(struct thread *thread, const struct cuda_call *call);

/* Reads the environment once. */
void work_start(void);
