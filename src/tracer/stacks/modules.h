/* The loaded modules, which turn a code address into one that means the same in a later run.
 * Needs the tracer's lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Changes whenever a module is loaded or unloaded. It needs the loader's lock instead. */
uint64_t modules_generation(void);

bool modules_are_current(uint64_t generation);

/* Catches up, and needs the loader's lock too. Returns true if a module that was in use has gone.
 */
bool modules_refresh(uint64_t generation);

/* Records the module on first use. An address in no module stays as it is. */
uint64_t modules_portable_address(uintptr_t address);

void modules_forget(void);
