/* What libtrace.so, the tracer and `launchtrace run` expect of each other. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define TRACER_FILE "liblaunchtrace.so"
#define SIMULATOR_VARIABLE "NUMBA_ENABLE_CUDASIM"
#define INJECTION_VARIABLE "CUDA_INJECTION64_PATH"

/* "PID@HOST/RUN" of the `launchtrace run` that started this process. Traces have RUN in their
 * names, so that runs can share a folder; a nested run extends the outer one's. A signal needs no
 * disk space and no descriptor, so it gets through when a trace cannot; and any other process
 * ignores SIGURG. */
#define GATE_VARIABLE "_LAUNCHTRACE_GATE"
#define RUN_NAME_PREFIX ".run-"
enum {
    GATE_SIGNAL = SIGURG
};
enum gate_message {
    GATE_TRACE_LOST = 0x4c540001,
    GATE_KILL_JOB
};

/* The calls of CUPTI's callback API that a second subscriber makes. */
enum cupti_operation {
    CUPTI_SUBSCRIBE,
    CUPTI_UNSUBSCRIBE,
    CUPTI_ENABLE_CALLBACK,
    CUPTI_ENABLE_DOMAIN,
    CUPTI_ENABLE_ALL,
    CUPTI_CALLBACK_STATE,
    CUPTI_FINALIZE,
};

struct cupti_request {
    enum cupti_operation operation;
    const char *library; /* the copy of CUPTI that the caller is linked to */
    void *subscriber;
    void *result; /* where the subscriber or the state goes */
    void (*callback)(void *user_data, int domain, uint32_t id, const void *data);
    void *user_data;
    uint32_t enable, domain, id;
};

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
    int (*last_word)(int status);
    void (*set_label)(const char *label);
    long (*count_findings)(void);
    void (*wait)(void);
    char *(*describe_findings)(long first);
    /* Returns a CUptiResult, or -1 if the call should go to CUPTI itself. */
    int (*serve_cupti)(const struct cupti_request *request);
};

struct preload_state {
    char *label;        /* set before the tracer was loaded, which takes it over; may be null */
    bool had_no_stderr; /* so descriptor 2 may since have become one of the program's files */
};

/* libtrace.so exports this, and the tracer calls it as it is loaded. */
#define PRELOAD_LINK_SYMBOL "launchtrace_link_v1"
typedef const struct preload_state *preload_link(const struct tracer_hooks *hooks);

static inline bool simulator_is_on(void)
{
    const char *value = getenv(SIMULATOR_VARIABLE);
    return value && strtol(value, NULL, 10) != 0;
}

#define SIMULATOR_REMARK                                                                           \
    SIMULATOR_VARIABLE " is set, so Numba runs its kernels on the CPU and launches none"

#define EXPORTED __attribute__((visibility("default")))
