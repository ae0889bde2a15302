#include "base/peek.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    SMALLEST_PAGE = 4096,
    LONGEST_NAME = 256 << 10
};

/* Where a sandbox forbids process_vm_readv, the kernel can still check a pipe's source. */
static bool peek_through_pipe(void *copy, uintptr_t address, size_t size)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return false;
    bool whole = write(ends[1], (const void *)address, size) == (ssize_t)size &&
                 read(ends[0], copy, size) == (ssize_t)size;
    close(ends[0]);
    close(ends[1]);
    return whole;
}

bool peek(void *copy, uintptr_t address, size_t size)
{
    struct iovec local = {copy, size}, remote = {(void *)address, size};
    ssize_t copied = process_vm_readv(getpid(), &local, 1, &remote, 1, 0);
    return copied < 0 && errno != EFAULT ? peek_through_pipe(copy, address, size)
                                         : copied == (ssize_t)size;
}

bool peek_words(uint64_t *words, const uintptr_t *addresses, size_t count)
{
    struct iovec local = {words, count * sizeof *words}, remote[MOST_PEEKED_WORDS];
    if (count > MOST_PEEKED_WORDS)
        return false;
    for (size_t i = 0; i < count; i++)
        remote[i] = (struct iovec){(void *)addresses[i], sizeof *words};
    return process_vm_readv(getpid(), &local, 1, remote, count, 0) == (ssize_t)local.iov_len;
}

char *peek_name(const char *name)
{
    struct text text = {0};
    char page[SMALLEST_PAGE];
    for (uintptr_t next = (uintptr_t)name; next && text.length < LONGEST_NAME;) {
        size_t size = SMALLEST_PAGE - next % SMALLEST_PAGE;
        if (!peek(page, next, size))
            break;
        size_t length = strnlen(page, size);
        text_add_bytes(&text, page, length);
        if (length < size && (unsigned char)text.bytes[0] > ' ')
            return text_take(&text);
        next = length < size ? 0 : next + size;
    }
    text_free(&text);
    return NULL;
}

bool find_mapping(bool (*visit)(const struct mapping *, void *), void *data)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    char *line = NULL, *next;
    size_t capacity = 0;
    bool found = false;
    while (!found && getline(&line, &capacity, maps) > 0) {
        struct mapping mapping = {.start = strtoull(line, &next, 16)};
        mapping.end = strtoull(next + 1, &next, 16);
        mapping.permissions = next + 1;
        mapping.rest = next + strlen(" rw-p ");
        next[strlen(" rw-p")] = '\0';
        found = visit(&mapping, data);
    }
    free(line);
    fclose(maps);
    return found;
}
