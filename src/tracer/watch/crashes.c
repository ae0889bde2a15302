/* The thread may hold any lock, and have little stack. So it only looks the address up, and the
 * tracer's thread does the rest while it waits. */
#include "tracer/watch/crashes.h"

#include "base/threads.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/journal.h"
#include "tracer/model/memory.h"
#include "tracer/stacks/stacks.h"
#include "tracer/watch/watcher.h"

#include <stdatomic.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    MOST_HANDLED = 16, /* a program may probe its pointers */
    STEP_US = 1000,
    MOST_STEPS = 5000
};

static struct {
    _Atomic bool is_in_use; /* and stays so if the tracer's thread does not answer */
    struct host_access_event event;
    bool has_registers; /* else the event has its stack */
    ucontext_t registers;
    const void *python_state;
    unsigned handled;
} crash;

static void record_crash(void *unused)
{
    (void)unused;
    if (crash.has_registers) {
        struct raw_stack stack;
        stack_capture_stopped(&stack, &crash.registers, crash.python_state);
        crash.event.origin.stack = stack_record(&stack, NULL);
    }
    record(&crash.event.head);
}

static enum access_kind kind_of_access(const ucontext_t *registers)
{
#ifdef __x86_64__
    enum {
        PAGE_FAULT = 14,
        BY_WRITING = 2,
        BY_FETCHING = 16
    };
    const greg_t *words = registers->uc_mcontext.gregs;
    if (words[REG_TRAPNO] == PAGE_FAULT && !(words[REG_ERR] & BY_FETCHING))
        return words[REG_ERR] & BY_WRITING ? ACCESS_WRITE : ACCESS_READ;
#else
    (void)registers;
#endif
    return ACCESS_UNKNOWN;
}

static void note_access(uint64_t address, const struct allocation *memory, ucontext_t *registers)
{
    crash.event = (struct host_access_event){
        EVENT_HEAD(EVENT_HOST_ACCESS, host_access_event), kind_of_access(registers),
        (struct origin){journal_time(), (uint32_t)own_thread_id()},
        (struct pointer_facts){address, memory->base, memory->size, memory->kind, memory->device,
                               memory->allocated_stack}};
    /* A signal's frame ends before the C library's struct does. */
    crash.registers.uc_mcontext = registers->uc_mcontext;
    crash.python_state = python_thread_state();
}

/* All threads of a parallel loop may crash together, and none must end the process meanwhile. */
static bool wait_for_turn(void)
{
    for (int step = 0; step < MOST_STEPS && watcher_is_running(); step++) {
        if (!atomic_exchange(&crash.is_in_use, true))
            return true;
        usleep(STEP_US);
    }
    return false;
}

void crash_examine(const siginfo_t *signal, void *registers, bool is_fatal)
{
    static _Atomic pid_t last_handled; /* the thread, if the latest signal was for device memory */
    struct allocation memory;
    /* A crash handler of the program's often ends by raising the signal again. */
    bool is_raised_again = atomic_exchange(&last_handled, 0) == own_thread_id() && is_fatal &&
                           signal->si_code == SI_TKILL && signal->si_pid == getpid();
    bool is_access = (signal->si_code == SEGV_ACCERR || signal->si_code == SEGV_MAPERR) &&
                     watcher_is_running() &&
                     memory_find_from_signal((uintptr_t)signal->si_addr, &memory);
    if (!(is_access || is_raised_again) || !wait_for_turn())
        return;
    bool is_news = !crash.event.is_fatal && (is_fatal || crash.handled++ < MOST_HANDLED);
    if (is_news && is_access)
        note_access((uintptr_t)signal->si_addr, &memory, registers);
    crash.has_registers = is_access;
    crash.event.is_fatal |= is_fatal;
    if (is_news && !watcher_do(record_crash, NULL))
        return;
    last_handled = is_news && !is_fatal ? own_thread_id() : 0;
    crash.is_in_use = false;
}
