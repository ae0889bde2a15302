/* A module's file on disk, with its separate debug file if it has one. */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>

/* Every member is null if the file is gone or is another build. */
struct binary {
    Elf *code, *debug, *common;
    Dwarf *dwarf, *common_dwarf; /* dwz moves what several files share into a common one */
};

/* `build_id` is in hex, and empty for a module that has none. */
struct binary binary_open(const char *path, const char *build_id);
void binary_close(struct binary *binary);

/* The mangled name of the function that holds the address, or null. */
const char *binary_symbol_at(const struct binary *binary, uint64_t address);
