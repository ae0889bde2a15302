#include "base/threads.h"

#include <sched.h>
#include <signal.h>

/* The kernel that runs a package may be newer than the headers that it was built with. */
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef CLOSE_RANGE_UNSHARE
#define CLOSE_RANGE_UNSHARE 2
#endif

enum {
    ROOM_NEEDED = 1 << 20,
    OWN_STACK = 8 << 20
};

struct task {
    void (*job)(void *);
    void *argument;
};

static _Thread_local bool is_background;

struct stack_extent own_stack(void)
{
    static _Thread_local struct stack_extent extent;
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    if (!extent.top && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        if (pthread_attr_getstack(&attributes, &bottom, &size) == 0)
            extent = (struct stack_extent){(uintptr_t)bottom, (uintptr_t)bottom + size};
        pthread_attr_destroy(&attributes);
    }
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    return here >= extent.bottom && here < extent.top ? extent : (struct stack_extent){0};
}

static bool has_room(void)
{
    struct stack_extent stack = own_stack();
    return stack.top && (uintptr_t)__builtin_frame_address(0) - stack.bottom >= ROOM_NEEDED;
}

static void *run_task(void *data)
{
    const struct task *task = data;
    task->job(task->argument);
    return NULL;
}

static bool run_on_new_thread(void *(*run)(void *), struct task task)
{
    pthread_t thread;
    return start_quiet_thread(&thread, run, &task) && pthread_join(thread, NULL) == 0;
}

bool run_with_roomy_stack(void (*job)(void *), void *argument)
{
    if (has_room()) {
        job(argument);
        return true;
    }
    return run_on_new_thread(run_task, (struct task){job, argument});
}

void mark_background_thread(void)
{
    is_background = true;
}

bool is_background_thread(void)
{
    return is_background;
}

/* Linux has the first call since 5.9, and containers forbid the second. */
static void *run_task_unshared(void *task)
{
    if (syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE) != 0)
        unshare(CLONE_FILES);
    return run_task(task);
}

void run_file_job(void (*job)(void *), void *argument)
{
    if (!is_background || !run_on_new_thread(run_task_unshared, (struct task){job, argument}))
        job(argument);
}

bool start_quiet_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, OWN_STACK);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error == 0;
}
