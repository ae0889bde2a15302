/* The loaded modules, which turn a code address into one that means the same in a later run. */
#pragma once

#include "tracer/guard/locks.h"

#include <stdint.h>

/* Guards the modules, and the stacks whose ids depend on them. */
extern struct lock modules_lock;

/* Changes whenever a module is loaded or unloaded. */
uint64_t modules_generation(void);

/* Catches up, if `generation` is newer. */
void modules_refresh(uint64_t generation);

/* Changes whenever a module that was in use has gone. */
uint64_t modules_departures(void) NEEDS(modules_lock);

/* Records the module on first use. An address in no module stays as it is. */
uint64_t modules_portable_address(uintptr_t address) NEEDS(modules_lock);

/* As the loader has it: empty for the program itself, and for an address in no module. */
const char *modules_name_at(uintptr_t address) NEEDS(modules_lock);

/* The caller frees the mangled name of the function at the address, which is null if unknown. */
char *modules_symbol_at(uintptr_t address);

void modules_forget(void);
