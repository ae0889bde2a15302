/* The tracer's life: loaded, started from inside cuInit, and given the last word at exit. */
#include "base/paths.h"
#include "cuda/driver.h"
#include "protocol/gate.h"
#include "tracer/calls/failures.h"
#include "tracer/calls/forked.h"
#include "tracer/calls/work.h"
#include "tracer/guard/guard.h"
#include "tracer/host/log_output.h"
#include "tracer/host/python.h"
#include "tracer/host/unwinder.h"
#include "tracer/intake/callbacks.h"
#include "tracer/intake/guest.h"
#include "tracer/journal/definitions.h"
#include "tracer/live/live.h"
#include "tracer/model/contexts.h"
#include "tracer/model/doubt.h"
#include "tracer/model/streams.h"
#include "tracer/public_api.h"
#include "tracer/watch/driver_output.h"
#include "tracer/watch/exit.h"
#include "tracer/watch/no_driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static const struct preload_state *preload; /* null under injection alone */
static struct text option_problems;
static enum cuda_progress progress;

/* Needs the subscription lock. */
static void read_options(void)
{
    static bool were_read;
    if (were_read)
        return;
    were_read = true;
    tracer_options = options_defaults(FOR_TRACER);
    /* A process whose environment was emptied is still part of its run. */
    gate_ask();
    if (!getenv(GATE_VARIABLE))
        options_read_environment(&tracer_options, gate_variables(), &option_problems);
    options_read_environment(&tracer_options, environ, &option_problems);
    if (!tracer_options.dir)
        tracer_options.dir = gate_variable("LAUNCHTRACE_DIR");
    options_check(&tracer_options, &option_problems);
    /* The program may change its environment and its directory. */
    for (const struct option_spec *option = OPTION_TABLE; option->name; option++) {
        const char **text = option_text(&tracer_options, option);
        if (text && *text)
            *text = text == &tracer_options.dir ? absolute_path(*text) : alloc_string(*text);
    }
}

/* Needs the lock. */
static void start_recording(uint32_t flags)
{
    if (tracer_options.markers == MARKERS_OFF || tracer_options.markers == MARKERS_SPARSE)
        flags |= PROCESS_FEW_MARKERS;
    recorder_start(flags);
    if (option_problems.length)
        log_output_add(option_problems.bytes);
    requests_record_early_label();
}

static void start_tracing(void *unused)
{
    (void)unused;
    setup_lock();
    void *library = driver_bind(DRIVER_IF_LOADED);
    const char *help = NULL;
    subscription_lock_in_callback();
    read_options();
    char *problem = library ? subscription_start(&TRACER_CALLBACKS, &help)
                            : alloc_string("the driver that loaded the tracer is not libcuda.so.1");
    char *blind_spot = problem ? NULL : subscription_blind_spot();
    subscription_unlock();
    bool counts_printf = !problem && driver_output_watch(library);
    char *python_note = python_start();
    if (!problem) {
        failures_listen_to_driver();
        unwinder_start();
        fork_remember_initialisation();
        work_start();
    }

    tracer_lock();
    start_recording(counts_printf ? PROCESS_COUNTS_PRINTF : 0);
    progress = !problem             ? CUDA_FAILED_TO_START
               : has_device_files() ? CUDA_STARTED
                                    : CUDA_MAY_HAVE_STARTED;
    if (problem)
        (progress == CUDA_STARTED ? record_not_traced : record_perhaps_not_traced)(problem, help);
    else if (python_note)
        record_text(EVENT_REMARK, python_note);
    if (blind_spot) {
        doubt_model();
        record_text(EVENT_BLIND_SPOT, blind_spot);
    }
    tracer_state = problem || tracer_gave_up ? TRACER_STOPPED : TRACER_TRACING;
    tracer_unlock();
    setup_unlock();
    free(problem);
    free(python_note);
    free(blind_spot);
}

static void record_verdict(struct driver_verdict verdict)
{
    if (!verdict.ran_untraced) {
        verdict.problem.visible_devices = record_string(getenv("CUDA_VISIBLE_DEVICES"));
        record(&verdict.problem.head);
        return;
    }
    const char *other = getenv(INJECTION_VARIABLE);
    char *reason =
        other
            ? alloc_format("the driver loads one tool, and " INJECTION_VARIABLE " names %s", other)
            : alloc_string("the program removed " INJECTION_VARIABLE " before CUDA started");
    record_not_traced(reason, other ? "run without that tool, or unset the variable" : NULL);
    free(reason);
}

static void examine(void *argument)
{
    const struct exit_facts *facts = argument;
    setup_lock();
    subscription_lock_in_callback();
    read_options();
    subscription_unlock();
    struct driver_verdict verdict = {0};
    if (!contexts.all.count)
        verdict = examine_driver(facts, callbacks_saw_cuda_start() ? CUDA_STARTED : progress);
    tracer_lock();
    bool has_verdict = verdict.problem.problem || verdict.ran_untraced || verdict.failed_to_start;
    bool was_simulated = facts->simulates_cuda && !recorded()->launches;
    if ((has_verdict || was_simulated) && !recorder_started())
        start_recording(0);
    if (has_verdict)
        record_verdict(verdict);
    if (was_simulated)
        record_text(EVENT_REMARK, SIMULATOR_REMARK);
    tracer_unlock();
    setup_unlock();
}

static void exit_is_near(const struct exit_facts *facts)
{
    static struct exit_facts kept;
    kept = *facts;
    exit_step(examine, &kept);
}

static void end_trace(void *status)
{
    fault_lock();
    tracer_lock();
    if (tracer_state == TRACER_TRACING)
        streams_advance();
    tracer_state = TRACER_STOPPED;
    if (recorder_started())
        recorder_finish(*(int *)status);
    tracer_unlock();
    fault_unlock();
    log_output_flush_at_end();
}

static int finish(int status)
{
    static int kept;
    kept = status;
    exit_step(end_trace, &kept);
    bool succeeded = (status & 0xff) == 0;
    return succeeded && request_finding_count() && tracer_options.error_exitcode
               ? (int)tracer_options.error_exitcode
               : status;
}

static void finish_without_preload(int status, void *unused)
{
    (void)unused;
    int final_status = finish(status);
    if (final_status != status)
        exit(final_status);
}

struct cupti_query {
    const char *library, *name;
    bool is_linked;
    void *function;
};

static void find_cupti_function(void *argument)
{
    struct cupti_query *query = argument;
    subscription_lock();
    read_options();
    query->function = guest_function(query->library, query->name, query->is_linked);
    subscription_unlock();
}

static void *cupti_function(const char *library, const char *name, bool is_linked)
{
    struct cupti_query query = {library, name, is_linked};
    if (!inside_tracer())
        guarded(find_cupti_function, &query);
    return query.function;
}

/* The driver calls this from inside cuInit. */
EXPORTED int InitializeInjection(void);
int InitializeInjection(void)
{
    static _Atomic bool was_called;
    if (!atomic_exchange(&was_called, true)) {
        guarded(start_tracing, NULL);
        if (!preload)
            on_exit(finish_without_preload, NULL);
    }
    return 1;
}

__attribute__((constructor)) static void link_with_preload(void)
{
    static const struct tracer_hooks HOOKS = {exit_is_near,      finish,
                                              request_label,     request_finding_count,
                                              request_wait,      request_description,
                                              cupti_function,    exit_is_abrupt,
                                              guard_before_fork, guard_after_fork};
    static const struct guard_hooks GUARD = {recorder_give_up, log_output_flush_own,
                                             fork_let_go_of_parent};
    guard_install(&GUARD);
    preload_link *link = (preload_link *)dlsym(RTLD_DEFAULT, PRELOAD_LINK_SYMBOL);
    dlerror();
    preload = link ? link(&HOOKS) : NULL;
    if (!preload)
        pthread_atfork(guard_before_fork, guard_after_fork, guard_after_fork);
    requests_adopt_label(preload ? preload->label : NULL);
    if (preload && preload->had_no_stderr)
        log_output_avoid_stderr();
}
