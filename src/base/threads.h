/* Threads of our own inside someone else's program. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

struct stack_extent {
    uintptr_t bottom, top;
};

/* glibc has gettid only since 2.30. */
static inline pid_t own_thread_id(void)
{
    return (pid_t)syscall(SYS_gettid);
}

/* In a library that was loaded late, finding a thread-local variable is a call, which gcc makes
 * anew for each use. It keeps an address that has been through here. */
static inline void *looked_up_once(void *thread_local_variable)
{
    __asm__("" : "+r"(thread_local_variable));
    return thread_local_variable;
}

/* Zero if it is unknown, or the thread is running on another stack, such as a coroutine's. */
struct stack_extent own_stack(void);

/* The new thread blocks every signal, since those are meant for the program's threads. */
bool start_quiet_thread(pthread_t *thread, void *(*run)(void *), void *argument);

/* Says that this thread runs while the program does anything at all, and not inside its calls. */
void mark_background_thread(void);
bool is_background_thread(void);

/* For a job that opens descriptors and closes them again. The program may close any descriptor at
 * any time and reuse the number, so for a background thread the job runs on a further one, which
 * shares only the three standard descriptors with it. The job must not use alloc.h. */
void run_file_job(void (*job)(void *), void *argument);

/* libdw and the demangler keep hundreds of kilobytes on the stack, which the calling thread may not
 * have. This runs the job in place if there is room, else on a thread of its own; so the job must
 * not use alloc.h. Returns false if it could not be run. */
bool run_with_roomy_stack(void (*job)(void *), void *argument);
