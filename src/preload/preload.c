/* Names the tracer to the driver, runs the last exit handler, and serves launchtrace.h. */
#include "preload/preload.h"

#include "protocol/gate.h"
#include "protocol/pools.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct tracer_hooks *_Atomic tracer;
static struct preload_state state = {.own_ranges = own_ranges, .watch_crashes = watch_crashes};
static pthread_mutex_t label_lock = PTHREAD_MUTEX_INITIALIZER;
static char own_path[PATH_MAX], tracer_path[PATH_MAX + sizeof TRACER_FILE];
static size_t linked_modules;
static pid_t first_process;
static bool is_idle;

const struct tracer_hooks *loaded_tracer(void)
{
    return tracer;
}

const struct tracer_hooks *load_tracer(void)
{
    if (!tracer && !dlopen(tracer_path, RTLD_NOW | RTLD_LOCAL))
        dlerror(); /* or the program could read ours as its own */
    return tracer;
}

EXPORTED preload_link launchtrace_link_v3;
const struct preload_state *launchtrace_link_v3(const struct tracer_hooks *hooks)
{
    pthread_mutex_lock(&label_lock);
    tracer = hooks;
    pthread_mutex_unlock(&label_lock);
    return &state;
}

/* Loading a library after the destructors have run would start its dependencies a second time.
 * So the tracer is loaded now if it may be needed, and speaks later. */
__attribute__((destructor)) static void prepare_to_finish(void)
{
    static bool prepared;
    /* A forked child would only repeat what its parent is going to say. */
    if (prepared || is_idle || getpid() != first_process || (tracer && tracer->exit_is_abrupt()))
        return;
    prepared = true;
    struct exit_facts facts = {0};
    find_kernels(linked_modules, &facts);
    facts.simulates_cuda = module_is_loaded("/numba/") && simulator_is_on();
    bool may_be_needed =
        facts.carries_kernels || facts.simulates_cuda || module_is_loaded("/libcuda.so");
    if (may_be_needed && !load_tracer()) {
        gate_tell(GATE_TRACE_LOST);
        if (!state.had_no_stderr)
            dprintf(STDERR_FILENO, "launchtrace: error[not-traced]: cannot load %s\n", tracer_path);
    }
    if (tracer)
        tracer->exit_is_near(&facts);
}

static void finish(int status, void *unused)
{
    (void)unused;
    prepare_to_finish();
    int final_status = tracer ? tracer->finish(status) : status;
    /* glibc carries on with the remaining handlers, and flushes stdio. */
    if (final_status != status)
        exit(final_status);
}

static bool locate_tracer(void)
{
    Dl_info self;
    if (!dladdr(tracer_path, &self) || !realpath(self.dli_fname, own_path))
        return false;
    memcpy(tracer_path, own_path, strlen(own_path) + 1);
    memcpy(strrchr(tracer_path, '/') + 1, TRACER_FILE, sizeof TRACER_FILE);
    return true;
}

/* bash defines getenv and setenv itself, and they do not work before its main. */
static const char *variable_or_empty(const char *name)
{
    char *(*get)(const char *) = (char *(*)(const char *))dlsym(RTLD_NEXT, "getenv");
    const char *value = get ? get(name) : NULL;
    return value ? value : "";
}

static void set_variable(const char *name, const char *value, bool replaces)
{
    int (*set)(const char *, const char *, int) =
        (int (*)(const char *, const char *, int))dlsym(RTLD_NEXT, "setenv");
    if (set)
        set(name, value, replaces);
}

/* Unless it names another tool. */
static void set_tool(const char *variable, const char *path)
{
    const char *current = variable_or_empty(variable);
    if (!*current || strstr(current, strrchr(path, '/')))
        set_variable(variable, path, true);
}

/* Python copies its environment as it starts, so this cannot wait for the tracer. */
static void turn_pools_off_for_checks(void)
{
    const char *checks = variable_or_empty("LAUNCHTRACE_CHECK");
    if (strcasestr(checks, "all") || strcasestr(checks, "memory") ||
        strcasestr(checks, "unwritten")) {
        set_variable(TORCH_POOL_VARIABLE, TORCH_POOL_OFF, false);
        set_variable(JAX_POOL_VARIABLE, JAX_POOL_OFF, false);
    }
}

/* As in a child that has inherited the variables, but not LD_PRELOAD. */
static bool is_loaded_only_by_nvtx(void)
{
    if (strcmp(variable_or_empty(NVTX_VARIABLE), own_path) != 0)
        return false;
    void *program = dlopen(NULL, RTLD_LAZY);
    bool is_global = program && dlsym(program, PRELOAD_LINK_SYMBOL);
    dlerror();
    return !is_global;
}

static void before_fork(void)
{
    if (tracer)
        tracer->before_fork();
}

static void after_fork(void)
{
    if (tracer)
        tracer->after_fork();
}

static void in_forked_child(void)
{
    label_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    after_fork();
}

__attribute__((constructor)) static void start(void)
{
    if (first_process || !environ)
        return;
    int program_errno = errno;
    first_process = getpid();
    state.had_no_stderr = fcntl(STDERR_FILENO, F_GETFD) < 0;
    linked_modules = count_modules();
    signals_start();
    bool is_located = locate_tracer();
    is_idle = is_located && is_loaded_only_by_nvtx();
    if (is_located && !is_idle) {
        set_tool(INJECTION_VARIABLE, tracer_path);
        if (!strcasestr(variable_or_empty("LAUNCHTRACE_NVTX"), "off"))
            set_tool(NVTX_VARIABLE, own_path);
        turn_pools_off_for_checks();
        on_exit(finish, NULL);
        /* Being the first, these run closest to the fork, with the program's own outside them. */
        pthread_atfork(before_fork, after_fork, in_forked_child);
    }
    errno = program_errno;
}

/* A preloaded library's constructor runs after those of the program's libraries, which may
 * already use CUDA. Every library's start-up code calls this profiling hook first. */
EXPORTED void __gmon_start__(void); // NOLINT(bugprone-reserved-identifier)
void __gmon_start__(void)           // NOLINT(bugprone-reserved-identifier)
{
    start();
}

/* A program built with AddressSanitizer otherwise exits when its runtime is not loaded first. And
 * its leak check can crash on the thread-local storage of a library that was loaded late. */
EXPORTED const char *__asan_default_options(void); // NOLINT(bugprone-reserved-identifier)
const char *__asan_default_options(void)           // NOLINT(bugprone-reserved-identifier)
{
    return "verify_asan_link_order=0:intercept_tls_get_addr=0";
}

EXPORTED void launchtrace_label_v1(const char *label);
void launchtrace_label_v1(const char *label)
{
    pthread_mutex_lock(&label_lock);
    const struct tracer_hooks *hooks = tracer;
    if (!hooks) {
        char *earlier = state.label; /* freed last, since another thread may fork at any point */
        state.label = label ? strdup(label) : NULL;
        free(earlier);
    }
    pthread_mutex_unlock(&label_lock);
    if (hooks)
        hooks->set_label(label);
}

EXPORTED long launchtrace_findings_v1(void);
long launchtrace_findings_v1(void)
{
    return tracer ? tracer->count_findings() : 0;
}

EXPORTED void launchtrace_wait_v1(void);
void launchtrace_wait_v1(void)
{
    if (tracer)
        tracer->wait();
}

EXPORTED char *launchtrace_describe_v1(long first);
char *launchtrace_describe_v1(long first)
{
    return tracer ? tracer->describe_findings(first) : NULL;
}

/* For the Python package: lines of NAME=VALUE, an empty line, then the finding's text. It is null
 * past the last finding, and the caller frees it. */
EXPORTED char *launchtrace_finding_v1(long index);
char *launchtrace_finding_v1(long index)
{
    return tracer ? tracer->finding_record(index) : NULL;
}
