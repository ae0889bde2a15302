/* Lets the tracer see a SIGSEGV before the program's own action is taken. The kernel has this
 * file's handler, and the program is always told of its own. */
#include "base/threads.h"
#include "preload/preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef int action_setter(int, const struct sigaction *, struct sigaction *);
typedef sighandler_t handler_setter(int, sighandler_t);

static action_setter *_Atomic next_sigaction;
static _Atomic pid_t watched_process; /* a child of vfork shares this memory, and must leave it */
static _Atomic pid_t changing_thread;

/* A handler may be reading one while the other is written. */
static struct sigaction actions[2];
static _Atomic unsigned current;

static void on_segfault(int number, siginfo_t *signal, void *registers);

/* A library behind this one, such as ThreadSanitizer, may make one of these calls from another. */
static bool passes_through(int number)
{
    if (!next_sigaction)
        signals_start();
    return number != SIGSEGV || !watched_process || changing_thread == own_thread_id();
}

static void begin_change(sigset_t *mask)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, mask);
    while (watched_process == getpid() &&
           !atomic_compare_exchange_strong(&changing_thread, &(pid_t){0}, own_thread_id()))
        sched_yield();
}

/* A handler that was installed some other way may pass signals on to this file's. To stand in front
 * of it would make a loop. */
static void step_aside_if_replaced(void)
{
    struct sigaction action;
    if (watched_process == getpid() && next_sigaction(SIGSEGV, NULL, &action) == 0 &&
        action.sa_handler != SIG_IGN && action.sa_sigaction != on_segfault)
        watched_process = 0;
}

/* Stands in front of whatever action the kernel now has. */
static void end_change(const sigset_t *mask)
{
    int program_errno = errno;
    struct sigaction action;
    if (watched_process == getpid() && next_sigaction(SIGSEGV, NULL, &action) == 0 &&
        action.sa_handler != SIG_IGN && action.sa_sigaction != on_segfault) {
        actions[!current] = action;
        current = !current;
        action.sa_flags = action.sa_handler == SIG_DFL ? 0 : action.sa_flags;
        action.sa_flags = (int)((unsigned)action.sa_flags & ~SA_RESETHAND) | SA_SIGINFO;
        action.sa_sigaction = on_segfault;
        next_sigaction(SIGSEGV, &action, NULL);
    }
    atomic_compare_exchange_strong(&changing_thread, &(pid_t){own_thread_id()}, 0);
    sigprocmask(SIG_SETMASK, mask, NULL);
    errno = program_errno;
}

/* An access faults again by itself, so the core dump shows the program's own instruction. */
static void take_default_action(siginfo_t *signal)
{
    next_sigaction(SIGSEGV, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (signal->si_code <= 0 || signal->si_code == SI_KERNEL)
        syscall(SYS_rt_tgsigqueueinfo, getpid(), own_thread_id(), SIGSEGV, signal);
}

static void on_segfault(int number, siginfo_t *signal, void *registers)
{
    int program_errno = errno;
    void (*handler)(int, siginfo_t *, void *) = actions[current].sa_sigaction;
    bool resets = (unsigned)actions[current].sa_flags & SA_RESETHAND;
    if (watched_process == getpid())
        loaded_tracer()->on_segfault(signal, registers, !handler);
    if (!handler)
        take_default_action(signal);
    else if (resets)
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    errno = program_errno;
    /* The kernel passes all three to a plain handler too. */
    if (handler)
        handler(number, signal, registers);
}

void watch_crashes(void)
{
    sigset_t mask;
    watched_process = getpid();
    begin_change(&mask);
    end_change(&mask);
}

// NOLINTBEGIN(*-parameter-name, *-reserved-*): the C library chose the names

/* A sanitizer calls this before any constructor has run. */
EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (passes_through(number))
        return next_sigaction(number, action, old);
    sigset_t mask;
    begin_change(&mask);
    step_aside_if_replaced();
    int result = next_sigaction(number, action, old);
    if (result == 0 && old && old->sa_sigaction == on_segfault)
        *old = actions[current];
    end_change(&mask);
    return result;
}

static sighandler_t set_handler(handler_setter *const _Atomic *next, int number,
                                sighandler_t handler)
{
    if (passes_through(number))
        return (*next)(number, handler);
    sigset_t mask;
    begin_change(&mask);
    step_aside_if_replaced();
    struct sigaction old = {.sa_handler = (*next)(number, handler)};
    if (old.sa_sigaction == on_segfault)
        old = actions[current];
    end_change(&mask);
    return old.sa_handler;
}

static handler_setter *_Atomic next_signal, *_Atomic next_strict_signal;

EXPORTED sighandler_t signal(int number, sighandler_t handler)
{
    return set_handler(&next_signal, number, handler);
}

/* What `signal` means in strict ISO C. */
EXPORTED sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return set_handler(&next_strict_signal, number, handler);
}

// NOLINTEND(*-parameter-name, *-reserved-*)

/* A signal handler may call these, and must not call the loader. */
void signals_start(void)
{
    next_signal = (handler_setter *)plain_dlsym(RTLD_NEXT, "signal");
    next_strict_signal = (handler_setter *)plain_dlsym(RTLD_NEXT, "__sysv_signal");
    next_sigaction = (action_setter *)plain_dlsym(RTLD_NEXT, "sigaction");
}
