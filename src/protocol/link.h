/* What libtrace.so, the tracer and `launchtrace run` expect of each other. */
#pragma once

#include "protocol/ranges.h"

#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define TRACER_FILE "liblaunchtrace.so"
#define SIMULATOR_VARIABLE "NUMBA_ENABLE_CUDASIM"
#define INJECTION_VARIABLE "CUDA_INJECTION64_PATH"

/* "PID@HOST/RUN" of the `launchtrace run` that started this process. Traces have RUN in their
 * names, so that runs can share a folder; a nested run extends the outer one's. */
#define GATE_VARIABLE "_LAUNCHTRACE_GATE"
#define RUN_NAME_PREFIX ".run-"

/* A process sends each gate above it one packet a connection, and waits for the answer. That needs
 * nothing from its environment, and no right to any folder. */
enum gate_message {
    GATE_TRACE_LOST = 0x4c540001,
    GATE_KILL_JOB,
    GATE_FAILING, /* has a finding that fails the run, and could not hand its trace over */
    GATE_ASK,     /* the answer is the run's variables, as strings that each end in a zero byte */
    GATE_TRACE, /* comes with the trace's descriptor, so that the gate can read it whatever happens
                 */
};

struct gate_packet {
    uint32_t message;
    char path[PATH_MAX]; /* of a trace */
};

/* In an answer: a folder that a process of another user can write to. */
#define SPARE_FOLDER_VARIABLE "_LAUNCHTRACE_SPARE"

/* In an answer: the name of the test that the process is part of. */
#define TEST_VARIABLE "_LAUNCHTRACE_TEST"

/* Set in a notebook: a log-file whose text is shown under the running cell. */
#define CELL_LOG_VARIABLE "_LAUNCHTRACE_CELL_LOG"

/* The first three messages also go as a signal, which needs no descriptor. Any other process
 * ignores SIGURG. */
enum {
    GATE_SIGNAL = SIGURG,
    LONGEST_GATE_ANSWER = 32 << 10
};

/* Containers may share abstract socket names, and each have its own process ids. */
static inline socklen_t gate_address(pid_t gate, struct sockaddr_un *address)
{
    struct stat ids = {0};
    stat("/proc/self/ns/pid", &ids);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "launchtrace/%lu/%d",
                          (unsigned long)ids.st_ino, gate);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* What libtrace.so knows about a process that is exiting. */
struct exit_facts {
    bool carries_kernels;
    bool simulates_cuda;      /* Numba is loaded, and told to run kernels on the CPU */
    unsigned program_version; /* of CUDA: 1000 * major, or 0 */
};

struct tracer_hooks {
    /* Comes while libraries can still be loaded, and not in a forked child. */
    void (*exit_is_near)(const struct exit_facts *facts);
    /* Returns the status to exit with. */
    int (*finish)(int status);
    void (*set_label)(const char *label);
    long (*count_findings)(void);
    void (*wait)(void);
    char *(*describe_findings)(long first);
    char *(*finding_record)(long index);
    /* What the program is to call for a function of this copy of CUPTI, or null for that very one.
     * A program that is linked to the copy makes its other calls there, unseen. */
    void *(*cupti_function)(const char *library, const char *name, bool is_linked);
    /* Whether the loader may be locked, by a call that a signal interrupted. */
    bool (*exit_is_abrupt)(void);
    void (*before_fork)(void);
    void (*after_fork)(void);
    /* From a signal handler. `is_fatal` says that the default action comes next. */
    void (*on_segfault)(const siginfo_t *signal, void *registers, bool is_fatal);
};

struct preload_state {
    char *label;        /* set before the tracer was loaded, which takes it over; may be null */
    bool had_no_stderr; /* so descriptor 2 may since have become one of the program's files */
    ranges_slot *(*own_ranges)(void);
    void (*watch_crashes)(void); /* from then on, the tracer hears of each SIGSEGV */
};

/* libtrace.so exports this, and the tracer calls it as it is loaded. */
#define PRELOAD_LINK_SYMBOL "launchtrace_link_v3"
typedef const struct preload_state *preload_link(const struct tracer_hooks *hooks);

static inline bool simulator_is_on(void)
{
    const char *value = getenv(SIMULATOR_VARIABLE);
    return value && strtol(value, NULL, 10) != 0;
}

#define SIMULATOR_REMARK                                                                           \
    SIMULATOR_VARIABLE " is set, so Numba runs its kernels on the CPU and launches none"

#define EXPORTED __attribute__((visibility("default")))
