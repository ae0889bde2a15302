/* Builds a diagnosis from made-up events: one context like an H100's, and a few streams. */
#pragma once

#include "diagnose/diagnosis.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum {
    SCENE_STREAMS = 4
};

#define FEED(diagnosis, type, name, ...)                                                           \
    assert_true(diagnosis_feed(diagnosis, &(struct name){EVENT_HEAD(type, name), __VA_ARGS__}.head))

void scene_open(struct diagnosis *diagnosis, uint32_t process_flags);
uint32_t scene_string(struct diagnosis *diagnosis, const char *text);

/* Defines a kernel and a site that launches it. */
uint32_t scene_site(struct diagnosis *diagnosis, const char *mangled, struct site site);

/* xorshift, so that a seed means the same everywhere. */
uint32_t below(uint64_t *state, uint32_t bound);

void assert_contains(const char *text, const char *part);
