#include "base/threads.h"

#include <signal.h>

enum {
    ROOM_NEEDED = 1 << 20,
    OWN_STACK = 8 << 20
};

struct task {
    void (*job)(void *);
    void *argument;
};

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

bool run_with_roomy_stack(void (*job)(void *), void *argument)
{
    if (has_room()) {
        job(argument);
        return true;
    }
    struct task task = {job, argument};
    pthread_t thread;
    return start_quiet_thread(&thread, run_task, &task) && pthread_join(thread, NULL) == 0;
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
