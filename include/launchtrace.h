/* Lets a program label its GPU work, and ask what launchtrace has found.
 *
 * There is nothing to link but -ldl, which glibc 2.34 and later do not need. Without libtrace.so
 * in the process, every function does nothing. All may be called from any thread. */
#ifndef LAUNCHTRACE_H
#define LAUNCHTRACE_H

#include <dlfcn.h>
#include <string.h>

/* Stores one of libtrace.so's functions, or null, in the function pointer at `function`. */
static inline void launchtrace_look_up(void *function, const char *name)
{
    void *program = dlopen(NULL, RTLD_LAZY);
    void *symbol = program ? dlsym(program, name) : NULL;
    if (!symbol)
        dlerror();
    if (program)
        dlclose(program);
    memcpy(function, &symbol, sizeof symbol);
}

/* Names the work that follows, in all threads, until the next label. Null ends the label.
 * The text is copied. */
static inline void launchtrace_label(const char *label)
{
    void (*function)(const char *);
    launchtrace_look_up(&function, "launchtrace_label_v1");
    if (function)
        function(label);
}

/* The number of findings so far that are not suppressed and that count under fail-on.
 * A kernel that is still running may add one: call launchtrace_wait first. */
static inline long launchtrace_finding_count(void)
{
    long (*function)(void);
    launchtrace_look_up(&function, "launchtrace_findings_v1");
    return function ? function() : 0;
}

/* Waits up to exit-wait-s for the GPU work so far, so that its faults are found now.
 * It leaves the program's own CUDA error as it is. */
static inline void launchtrace_wait(void)
{
    void (*function)(void);
    launchtrace_look_up(&function, "launchtrace_wait_v1");
    if (function)
        function();
}

/* The text of the findings that launchtrace_finding_count counts, from index `first` on, or null
 * if there are none. The caller frees it with free(). */
static inline char *launchtrace_describe_findings(long first)
{
    char *(*function)(long);
    launchtrace_look_up(&function, "launchtrace_describe_v1");
    return function ? function(first) : NULL;
}

#endif
