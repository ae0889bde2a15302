#pragma once

#include <stdint.h>
#include <time.h>

/* In nanoseconds. */
static inline uint64_t clock_now(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
