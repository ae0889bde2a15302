#include "base/peek.h"

#include "base/text.h"
#include "base/threads.h"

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

struct peeking {
    void *copy, *source;
    size_t size;
    ssize_t copied;
};

/* Where a sandbox forbids process_vm_readv, the kernel can still check a pipe's source. */
static void peek_through_pipe(void *argument)
{
    struct peeking *job = argument;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return;
    if (write(ends[1], job->source, job->size) == (ssize_t)job->size)
        job->copied = read(ends[0], job->copy, job->size);
    close(ends[0]);
    close(ends[1]);
}

bool peek(void *copy, uintptr_t address, size_t size)
{
    struct peeking job = {copy, (void *)address, size};
    struct iovec local = {copy, size}, remote = {job.source, size};
    job.copied = process_vm_readv(getpid(), &local, 1, &remote, 1, 0);
    if (job.copied < 0 && errno != EFAULT)
        run_file_job(peek_through_pipe, &job);
    return job.copied == (ssize_t)size;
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

static void read_maps(void *argument)
{
    char **text = argument;
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    if (getdelim(text, &(size_t){0}, '\0', maps) < 0) {
        free(*text);
        *text = NULL;
    }
    fclose(maps);
}

bool find_mapping(bool (*visit)(const struct mapping *, void *), void *data)
{
    char *text = NULL, *next;
    run_file_job(read_maps, (void *)&text);
    bool found = false;
    for (char *rest = text, *line; !found && (line = strsep(&rest, "\n")) && rest;) {
        struct mapping mapping = {.start = strtoull(line, &next, 16)};
        mapping.end = strtoull(next + 1, &next, 16);
        mapping.permissions = next + 1;
        mapping.rest = next + strlen(" rw-p ");
        next[strlen(" rw-p")] = '\0';
        found = visit(&mapping, data);
    }
    free(text);
    return found;
}
