/* scene NAME [WORD]: programs that each show one way to mislead the tracer.
 * tests/support/scenes.py says what each must give. */
#pragma once

#include "kit.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

void add_scene(const char *name, void (*play)(void));

#define SCENE(name)                                                                                \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        add_scene(#name, name);                                                                    \
    }                                                                                              \
    static void name(void)

/* A scene starts in the primary context, with these streams, which do not block, and an event. The
 * context is synchronised after it. */
extern CUstream a, b, c;
extern CUevent event;
extern const char *word;

#define WORD_IS(text) (strcmp(word, text) == 0)

/* Runs the function in another thread, in the same context. */
pthread_t in_thread(void (*play)(void));

/* A call that only the simulated driver has. */
void call_standin(const char *name, CUstream stream);
