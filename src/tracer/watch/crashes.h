/* Host code that crashes on a device pointer. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* For libtrace.so's signal handler. `is_fatal` says that the default action comes next. */
void crash_examine(const siginfo_t *signal, void *registers, bool is_fatal);
