#include "base/alloc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void (*failure_handler)(void);

void alloc_on_failure(void (*handler)(void))
{
    failure_handler = handler;
}

void alloc_failed(void)
{
    if (failure_handler)
        failure_handler();
    fputs("launchtrace: out of memory\n", stderr);
    exit(2);
}

static void *checked(void *memory)
{
    if (!memory)
        alloc_failed();
    return memory;
}

void *alloc_remapped(void *old, size_t old_size, size_t size)
{
    void *memory =
        old ? mremap(old, old_size, size, MREMAP_MAYMOVE)
            : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return checked(memory == MAP_FAILED ? NULL : memory);
}

void *alloc_zeroed(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *alloc_resized(void *old, size_t size)
{
    return checked(realloc(old, size ? size : 1));
}

char *alloc_string(const char *text)
{
    return checked(strdup(text));
}

char *alloc_format_list(const char *format, va_list arguments)
{
    char *text = NULL;
    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *alloc_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = alloc_format_list(format, arguments);
    va_end(arguments);
    return text;
}
