#include "base/threads.h"

#include <signal.h>
#include <stdint.h>

enum {
    ROOM_NEEDED = 1 << 20,
    OWN_STACK = 8 << 20
};

struct task {
    void (*job)(void *);
    void *argument;
};

static bool has_room(void)
{
    static _Thread_local void *bottom;
    static _Thread_local size_t size;
    pthread_attr_t attributes;
    if (!size && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &bottom, &size);
        pthread_attr_destroy(&attributes);
    }
    /* On a coroutine's stack, this is outside the thread's own. */
    uintptr_t left = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)bottom;
    return left >= ROOM_NEEDED && left < size;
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
