/* Reading this process's memory where an address may be invalid. Nothing here can fault. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool peek(void *copy, uintptr_t address, size_t size);

/* Reads the word at each address, in one system call. */
bool peek_words(uint64_t *words, const uintptr_t *addresses, size_t count);
enum {
    MOST_PEEKED_WORDS = 256
};

/* The caller frees the result. Null unless the address holds printable text. */
char *peek_name(const char *name);

struct mapping {
    uintptr_t start, end;
    const char *permissions; /* such as "rw-p" */
    const char *rest;        /* offset, device, inode and path */
};

/* Visits /proc/self/maps until `visit` returns true, and returns whether it did. */
bool find_mapping(bool (*visit)(const struct mapping *, void *), void *data);
