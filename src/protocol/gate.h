/* The `launchtrace run`s above this process, if there are any. libtrace.so has this too, so it uses
 * libc alone, and it does not allocate. */
#pragma once

#include "protocol/link.h"

/* Asks the nearest for the run's variables. */
void gate_ask(void);

/* What it answered: "NAME=VALUE" strings, and then null. */
char **gate_variables(void);

/* Null if the answer lacks it. */
const char *gate_variable(const char *name);

/* Null without a gate. */
const char *gate_run_name(void);
bool gate_exists(void);

/* These reach gates on this host. */
void gate_tell(enum gate_message message);
void gate_hand_over(const char *trace);

/* For a finding that fails the run. It sends a signal if the trace could not be handed over. */
void gate_note_failure(void);
