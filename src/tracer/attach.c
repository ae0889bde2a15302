/* The tracer's life: loaded, started from inside cuInit, and ended by the last exit handler. */
#include "base/paths.h"
#include "cuda/driver.h"
#include "protocol/gate.h"
#include "tracer/calls/failures.h"
#include "tracer/calls/forked.h"
#include "tracer/calls/work.h"
#include "tracer/checks/checks.h"
#include "tracer/host/log_output.h"
#include "tracer/host/python.h"
#include "tracer/host/unwinder.h"
#include "tracer/intake/callbacks.h"
#include "tracer/intake/guest.h"
#include "tracer/journal/definitions.h"
#include "tracer/journal/evidence.h"
#include "tracer/live/live.h"
#include "tracer/model/doubt.h"
#include "tracer/model/printf_buffer.h"
#include "tracer/model/stream_markers.h"
#include "tracer/model/threads.h"
#include "tracer/public_api.h"
#include "tracer/watch/crashes.h"
#include "tracer/watch/driver_faults.h"
#include "tracer/watch/driver_output.h"
#include "tracer/watch/exit.h"
#include "tracer/watch/no_driver.h"
#include "tracer/watch/restating.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static const struct preload_state *preload; /* null under injection alone */
static struct text option_problems;
static enum cuda_progress progress;

static void read_options(void) NEEDS(subscription_lock)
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

static void start_recording(uint32_t flags) NEEDS(setup_lock)
{
    if (tracer_options.markers == MARKERS_OFF || tracer_options.markers == MARKERS_SPARSE)
        flags |= PROCESS_FEW_MARKERS;
    if (!markers_are_written())
        flags |= PROCESS_EVENT_MARKERS;
    if (preload)
        flags |= PROCESS_SEES_RANGES;
    record_process(flags);
    if (option_problems.length)
        log_output_add(option_problems.bytes);
    public_record_early_label();
}

static void start_tracing(void *unused)
{
    (void)unused;
    lock_take(&setup_lock);
    void *library = driver_bind(DRIVER_IF_LOADED);
    const char *help = NULL;
    lock_take(&subscription_lock);
    read_options();
    char *problem = library ? subscription_start(&TRACER_CALLBACKS, &help)
                            : alloc_string("the driver that loaded the tracer is not libcuda.so.1");
    char *blind_spot = problem ? NULL : subscription_blind_spot();
    lock_release(&subscription_lock);
    bool counts_printf = !problem && driver_output_watch(library);
    char *python_note = python_start();
    if (!problem) {
        failures_listen_to_driver();
        driver_faults_watch(library);
        unwinder_start();
        fork_remember_initialisation();
        work_start();
        callbacks_start();
    }
    if (!problem && preload)
        preload->watch_crashes();

    start_recording(counts_printf ? PROCESS_COUNTS_PRINTF : 0);
    progress = !problem             ? CUDA_FAILED_TO_START
               : has_device_files() ? CUDA_STARTED
                                    : CUDA_MAY_HAVE_STARTED;
    if (problem)
        (progress == CUDA_STARTED ? record_not_traced : record_perhaps_not_traced)(problem, help);
    else if (python_note)
        record_text(EVENT_REMARK, python_note);
    if (!problem && checks_are_on())
        checks_start();
    if (blind_spot)
        doubt_model_because(blind_spot);
    tracer_state = problem || tracer_gave_up ? TRACER_STOPPED : TRACER_TRACING;
    lock_release(&setup_lock);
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
    lock_take(&setup_lock);
    lock_take(&subscription_lock);
    read_options();
    lock_release(&subscription_lock);
    struct driver_verdict verdict = {0};
    if (!newest_context())
        verdict = examine_driver(facts, callbacks_saw_cuda_start() ? CUDA_STARTED : progress);
    bool has_verdict = verdict.problem.problem || verdict.ran_untraced || verdict.failed_to_start;
    bool was_simulated = facts->simulates_cuda && !journal_launches();
    if ((has_verdict || was_simulated) && !process_is_recorded())
        start_recording(0);
    if (has_verdict)
        record_verdict(verdict);
    if (was_simulated)
        record_text(EVENT_REMARK, SIMULATOR_REMARK);
    lock_release(&setup_lock);
}

static void exit_is_near(const struct exit_facts *facts)
{
    static struct exit_facts kept;
    kept = *facts;
    exit_step(examine, &kept);
}

static void end_trace(void *status)
{
    lock_take(&fault_lock);
    if (tracer_state == TRACER_TRACING) {
        printf_release_failures();
        restate_at_end();
    }
    tracer_state = TRACER_STOPPED;
    if (process_is_recorded())
        live_finish(*(int *)status);
    lock_release(&fault_lock);
    log_output_flush_at_end();
}

static int finish(int status)
{
    static int kept;
    kept = status;
    exit_step(end_trace, &kept);
    bool succeeded = (status & 0xff) == 0;
    return succeeded && public_count_findings() && tracer_options.error_exitcode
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
    lock_take_without_limit(&subscription_lock);
    read_options();
    query->function = guest_function(query->library, query->name, query->is_linked);
    lock_release(&subscription_lock);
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

static void after_job(void)
{
    restate_if_due();
    if (!journal_has_chores())
        return;
    journal_reserve_room();
    live_serve_thread();
}

/* A child cannot use its parent's CUDA, and has nothing to do with its trace. Another thread may
 * have been changing any of this, so it is dropped and not freed. A child never uses the rest. */
static void in_forked_child(void)
{
    if (tracer_state == TRACER_TRACING)
        tracer_state = TRACER_FORKED;
    if (tracer_state == TRACER_LOADED && !process_is_recorded())
        return;
    journal_forget();
    definitions_forget();
    evidence_forget();
    stacks_forget();
    threads_forget();
    live_forget();
    public_forget();
}

__attribute__((constructor)) static void link_with_preload(void)
{
    static const struct tracer_hooks HOOKS = {
        exit_is_near,          finish,           public_set_label,
        public_count_findings, public_wait,      public_describe_findings,
        public_finding_record, cupti_function,   exit_is_abrupt,
        guard_before_fork,     guard_after_fork, crash_examine};
    static const struct guard_hooks GUARD = {live_give_up, after_job, in_forked_child};
    guard_install(&GUARD);
    preload_link *link = (preload_link *)dlsym(RTLD_DEFAULT, PRELOAD_LINK_SYMBOL);
    dlerror();
    preload = link ? link(&HOOKS) : NULL;
    if (!preload)
        pthread_atfork(guard_before_fork, guard_after_fork, guard_after_fork);
    threads_follow_ranges(preload ? preload->own_ranges : NULL);
    public_adopt_label(preload ? preload->label : NULL);
    if (preload && preload->had_no_stderr)
        log_output_avoid_stderr();
}
