/* Patches a library's GOT entries, so that only its own calls of a function are redirected. */
#pragma once

#include <stdbool.h>

/* Takes a handle from dlopen. Null if the library does not import the function. */
void **import_find(void *library, const char *name);

bool import_replace(void **slot, void *function);
