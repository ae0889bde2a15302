/* Launches, graph launches, copies and memsets: from the call to its event and its marker. */
#pragma once

#include "shim/call.h"

/* These need the lock. */
uint64_t work_last_sequence(void);
uint64_t work_next_launch_number(void);

struct site work_site(const struct request *request, uint32_t kernel, uint32_t stack);

/* Reads the environment once. */
void work_start(void);

extern const struct handlers SUBMIT_WORK;
