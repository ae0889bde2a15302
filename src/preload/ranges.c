#include "preload/ranges.h"

#include "preload/preload.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum {
    BUCKET_BITS = 12,
    NAMES_A_BUCKET = 4
};

/* Before glibc 2.34 these are in libpthread, and a program that lacks it must not be given it:
 * dlsym would then call calloc. The ranges of such a program's ended threads are not reused. */
#pragma weak pthread_once
#pragma weak pthread_key_create
#pragma weak pthread_setspecific

#define CHANGING ((const void *)UINTPTR_MAX)

/* Nothing here takes a lock, so a fork or a signal cannot leave one held. */
static struct registered {
    const void *_Atomic handle;
    struct range_name name;
} registered[1 << BUCKET_BITS][NAMES_A_BUCKET];

static struct thread_ranges *_Atomic newest;
static _Thread_local ranges_slot own __attribute__((tls_model("initial-exec")));
static pthread_key_t exit_key;
static bool has_exit_key;

struct range_name name_of_text(const char *text)
{
    struct range_name name;
    size_t length = text ? strnlen(text, LONGEST_RANGE_NAME + 1) : 0;
    if (length > LONGEST_RANGE_NAME)
        for (length = LONGEST_RANGE_NAME - strlen("..."); length && (text[length] & 0xc0) == 0x80;)
            length--;
    memcpy(name.text, text ? text : "", length);
    stpcpy(name.text + length, text && text[length] ? "..." : ""); // NOLINT(*-insecureAPI*)
    return name;
}

struct range_name name_of_wide_text(const wchar_t *text)
{
    char narrow[2 * LONGEST_RANGE_NAME] = "";
    int program_errno = errno;
    snprintf(narrow, sizeof narrow, "%.*ls", (int)sizeof narrow - 1, text ? text : L"");
    errno = program_errno;
    return name_of_text(narrow);
}

static struct registered *bucket_of(const void *handle)
{
    return registered[(uintptr_t)handle * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

void name_register(const void *handle, struct range_name name)
{
    struct registered *place = bucket_of(handle), *last = place + NAMES_A_BUCKET - 1;
    while (place < last && place->handle && place->handle != handle)
        place++;
    if (!handle || atomic_exchange(&place->handle, CHANGING) == CHANGING)
        return;
    place->name = name;
    place->handle = handle;
}

struct range_name name_registered_as(const void *handle)
{
    struct registered *bucket = bucket_of(handle);
    for (struct registered *place = bucket; handle && place < bucket + NAMES_A_BUCKET; place++) {
        if (place->handle != handle)
            continue;
        struct range_name name = place->name;
        atomic_thread_fence(memory_order_acquire);
        if (place->handle == handle)
            return name;
    }
    return name_of_text(NULL);
}

ranges_slot *own_ranges(void)
{
    return &own;
}

static void note_change(struct thread_ranges *ranges)
{
    atomic_store_explicit(&ranges->version, ranges->version + 1, memory_order_release);
}

static void give_back(void *taken)
{
    struct thread_ranges *ranges = taken;
    own = NULL;
    ranges->unkept = ranges->count = ranges->size = 0;
    note_change(ranges);
    ranges->is_taken = false;
}

static void make_exit_key(void)
{
    has_exit_key = pthread_key_create(&exit_key, give_back) == 0;
}

/* Null if there is no memory. */
static struct thread_ranges *take_ranges(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int program_errno = errno;
    struct thread_ranges *ranges = newest;
    while (ranges && atomic_exchange(&ranges->is_taken, true))
        ranges = ranges->older;
    if (!ranges && (ranges = calloc(1, sizeof *ranges))) {
        ranges->is_taken = true;
        ranges->older = newest;
        while (!atomic_compare_exchange_weak(&newest, &ranges->older, ranges))
            continue;
    }
    if (pthread_once)
        pthread_once(&once, make_exit_key);
    if (has_exit_key)
        pthread_setspecific(exit_key, ranges);
    errno = program_errno;
    own = ranges;
    return ranges;
}

void range_push(const void *domain, struct range_name name)
{
    struct thread_ranges *ranges = own ? own : take_ranges();
    size_t size = strlen(name.text) + 1;
    if (!ranges)
        return;
    if (ranges->unkept || ranges->count == MOST_RANGES || ranges->size + size > RANGE_BYTES) {
        ranges->unkept++;
        return;
    }
    memcpy(ranges->names + ranges->size, name.text, size);
    ranges->size += (uint32_t)size;
    ranges->domains[ranges->count++] = domain;
    note_change(ranges);
}

void range_pop(const void *domain)
{
    struct thread_ranges *ranges = own;
    if (ranges && ranges->unkept) {
        ranges->unkept--;
        return;
    }
    uint32_t after = ranges ? ranges->count : 0;
    while (after && ranges->domains[after - 1] != domain)
        after--;
    if (!after)
        return;
    char *name = ranges->names;
    for (uint32_t i = 1; i < after; i++)
        name += strlen(name) + 1;
    size_t size = strlen(name) + 1;
    ranges->size -= (uint32_t)size;
    memmove(name, name + size, ranges->size - (size_t)(name - ranges->names));
    memmove((void *)&ranges->domains[after - 1], (const void *)&ranges->domains[after],
            (ranges->count-- - after) * sizeof *ranges->domains);
    note_change(ranges);
}
