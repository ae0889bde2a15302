/* The `launchtrace run` that started this process, if there is one. */
#pragma once

#include "shim/link.h"

bool gate_exists(void);

/* Null without a gate. */
const char *gate_run_name(void);

/* Reaches a gate on this host. It does not allocate. */
void gate_tell(enum gate_message message);
