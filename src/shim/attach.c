/* The tracer's life: loaded, started from inside cuInit, and given the last word at exit. */
#include "base/paths.h"
#include "shim/callbacks.h"
#include "shim/contexts.h"
#include "shim/door.h"
#include "shim/driver.h"
#include "shim/driver_output.h"
#include "shim/failures.h"
#include "shim/fork.h"
#include "shim/live_log.h"
#include "shim/no_driver.h"
#include "shim/python.h"
#include "shim/recorder.h"
#include "shim/requests.h"
#include "shim/streams.h"
#include "shim/unwinder.h"
#include "shim/work.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <unistd.h>

static const struct preload_state *preload; /* null under injection alone */
static struct text option_problems;
static enum cuda_progress progress;

static void read_options(void)
{
    static bool were_read;
    if (were_read)
        return;
    were_read = true;
    tracer_options = options_defaults(FOR_SHIM);
    options_read_environment(&tracer_options, environ, &option_problems);
    options_check(&tracer_options, &option_problems);
    /* The program may change its environment and its directory. */
    for (const struct option_spec *option = OPTION_TABLE; option->name; option++) {
        const char **text = option_text(&tracer_options, option);
        if (text && *text)
            *text = text == &tracer_options.dir ? absolute_path(*text) : alloc_string(*text);
    }
}

/* The MPS daemon makes its control socket here. */
static bool may_be_under_mps(void)
{
    const char *folder = getenv("CUDA_MPS_PIPE_DIRECTORY");
    char *control = alloc_format("%s/control", folder ? folder : "/tmp/nvidia-mps");
    bool exists = access(control, F_OK) == 0;
    free(control);
    return exists;
}

/* Needs the lock. */
static void start_recording(uint32_t flags)
{
    if (tracer_options.markers == MARKERS_OFF || tracer_options.markers == MARKERS_SPARSE)
        flags |= PROCESS_FEW_MARKERS;
    recorder_start(flags | (may_be_under_mps() ? PROCESS_UNDER_MPS : 0));
    if (option_problems.length)
        live_log_write(option_problems.bytes);
    requests_record_early_label();
}

static void start_tracing(void *unused)
{
    (void)unused;
    setup_lock();
    read_options();
    void *library = driver_bind(DRIVER_IF_LOADED);
    const char *help = NULL;
    subscription_lock_in_callback();
    char *problem = library ? subscription_start(&TRACER_CALLBACKS, &help)
                            : alloc_string("the driver that loaded the tracer is not libcuda.so.1");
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
    if (problem)
        record_not_traced(problem, help);
    else if (python_note)
        record_text(EVENT_REMARK, python_note);
    progress = problem ? CUDA_STARTED : CUDA_FAILED_TO_START;
    tracer_state = problem || tracer_gave_up ? TRACER_STOPPED : TRACER_TRACING;
    tracer_unlock();
    setup_unlock();
    free(problem);
    free(python_note);
}

static void record_verdict(struct driver_verdict verdict)
{
    if (verdict.problem.problem) {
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
    read_options();
    struct driver_verdict verdict = {0};
    if (!contexts.all.count)
        verdict = examine_driver(facts, callbacks_saw_cuda_start() ? CUDA_STARTED : progress);
    tracer_lock();
    bool has_verdict = verdict.problem.problem || verdict.ran_untraced;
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
    if (!tracer_gave_up)
        through_door(examine, (void *)facts);
}

struct ending {
    int status;
    bool fails;
};

static void finish(void *argument)
{
    struct ending *ending = argument;
    fault_lock();
    tracer_lock();
    if (tracer_state == TRACER_TRACING)
        streams_advance();
    tracer_state = TRACER_STOPPED;
    ending->fails = recorder_started() && recorder_finish(ending->status);
    tracer_unlock();
    fault_unlock();
}

static int last_word(int status)
{
    struct ending ending = {status, false};
    if (!tracer_gave_up)
        through_door(finish, &ending);
    bool succeeded = (status & 0xff) == 0;
    return succeeded && (ending.fails || tracer_gave_up) && tracer_options.error_exitcode
               ? (int)tracer_options.error_exitcode
               : status;
}

static void last_word_without_preload(int status, void *unused)
{
    (void)unused;
    int final_status = last_word(status);
    if (final_status != status)
        exit(final_status);
}

/* The driver calls this from inside cuInit. */
EXPORTED int InitializeInjection(void);
int InitializeInjection(void)
{
    static _Atomic bool was_called;
    if (!atomic_exchange(&was_called, true)) {
        through_door(start_tracing, NULL);
        if (!preload)
            on_exit(last_word_without_preload, NULL);
    }
    return 1;
}

__attribute__((constructor)) static void link_with_preload(void)
{
    static const struct tracer_hooks HOOKS = {
        exit_is_near, last_word,           request_label, request_finding_count,
        request_wait, request_description, request_cupti};
    door_install(recorder_give_up, fork_let_go_of_parent);
    preload_link *link = (preload_link *)dlsym(RTLD_DEFAULT, PRELOAD_LINK_SYMBOL);
    dlerror();
    preload = link ? link(&HOOKS) : NULL;
    requests_adopt_label(preload ? preload->label : NULL);
    if (preload && preload->had_no_stderr)
        live_log_avoid_stderr();
}
