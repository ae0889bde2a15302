"""Fork handlers, signal handlers, a stalled log, a lack of memory and the program's own profiler."""

import itertools
import os
import shutil
import signal
import time

import pytest
from support.allocator import REFUSING_ALLOCATOR
from support.product import ROOT
from support.scenes import check_profiler

FORKS = """static void forks(int count) {
    for (int status; count--; usleep(300)) if (!fork()) _exit(0); else if (wait(&status) < 0 || status) exit(9);
}"""

FORK_HANDLERS = {
    "one that takes a lock that a launching thread holds": """
        static pthread_mutex_t pool = PTHREAD_MUTEX_INITIALIZER;
        static void take(void) { pthread_mutex_lock(&pool); }
        static void give(void) { pthread_mutex_unlock(&pool); }
        static void *go(void *unused) { for (;; usleep(200)) { take(); usleep(200); release(allocate(64)); give(); } }
        int main(void) {
            pthread_t thread; pthread_atfork(take, give, give); launch("a", 1, 1, 0); synchronise();
            pthread_create(&thread, NULL, go, NULL); forks(20); _exit(0); }""",
    "one that calls CUDA before the fork": """
        static void before(void) { synchronise(); }
        int main(void) { pthread_atfork(before, before, NULL); launch("a", 1, 1, 0); usleep(2000); forks(3); }""",
    "one that calls CUDA in the child": """
        static void *memory;
        static void child(void) { release(memory); }
        int main(void) { pthread_atfork(NULL, NULL, child); memory = allocate(64); launch("a", 1, 1, 0); forks(3); }""",
}


def injected(product, traces):
    tracer = product.preload.resolve().with_name("liblaunchtrace.so")
    return {"CUDA_INJECTION64_PATH": tracer, "LAUNCHTRACE_DIR": traces}


@pytest.mark.usefixtures("unsanitized")
@pytest.mark.parametrize("way", ["preloaded", "injected"])
@pytest.mark.parametrize("name", FORK_HANDLERS)
def test_fork_handler(product, build_host, name, way):
    traces = product.new_folder()
    env = product.preloading(traces) if way == "preloaded" else injected(product, traces)
    outcome = product.native(build_host(FORKS + FORK_HANDLERS[name]), env=env, timeout=60)
    assert (outcome.status, product.report_json(traces)["findings"]) == (0, [])


def fork_during_calls(product, build_host, definitions):
    """One thread is always in `call`, and each child makes it too."""
    source = """
        static void *go(void *unused) { for (;;) call(); }
        int main(void) {
            prepare(); pthread_create(&(pthread_t){0}, NULL, go, NULL);
            for (int i = 0, status; i < 300; i++) {
                if (!fork()) { alarm(10); call(); _exit(0); }
                if (wait(&status) < 0 || status) _exit(9);
            }
            _exit(0); }"""
    host = build_host(definitions + source, "host.c", f"-I{ROOT}/include")
    return product.native(host, env={"LD_PRELOAD": product.preload})


@pytest.mark.usefixtures("unsanitized")
def test_a_fork_while_another_thread_sets_a_label(product, build_host):
    definitions = """#include <launchtrace.h>
        static void prepare(void) {}
        static void call(void) { launchtrace_label("a"); }"""
    assert fork_during_calls(product, build_host, definitions).status == 0


@pytest.mark.usefixtures("unsanitized")
def test_a_fork_while_another_thread_destroys_graphs_after_giving_up(product, build_host):
    definitions = """static void *executable;
        #define DRIVER(name) ((int (*)())dlsym(RTLD_DEFAULT, name))
        static int (*destroy)();
        static void prepare(void) {
            void *graph; launch("a", 1, 1, 0); DRIVER("cuGraphCreate")(&graph, 0);
            allowed = 0; DRIVER("cuGraphInstantiateWithFlags")(&executable, graph, 0L);
            destroy = DRIVER("cuGraphExecDestroy"); }
        static void call(void) { destroy(executable); }"""
    outcome = fork_during_calls(product, build_host, REFUSING_ALLOCATOR + definitions)
    assert (outcome.status, "ran out of memory" in outcome.stderr) == (0, True)


SLOW_ALLOCATOR = """void *__libc_malloc(size_t);
    static _Atomic int is_armed, is_locked;
    void *malloc(size_t size) {
        if (is_armed && syscall(SYS_gettid) != getpid()) { is_armed = 0; is_locked = 1; usleep(20000); is_locked = 0; }
        return __libc_malloc(size); }
    static void *(*routine)(void *), *volatile thread_memory;
    static void *begin(void *argument) { thread_memory = malloc(1); return routine(argument); }
    int pthread_create(pthread_t *thread, const pthread_attr_t *how, void *(*run)(void *), void *argument) {
        int (*create)() = dlsym(RTLD_NEXT, "pthread_create");
        int is_first = !routine && (routine = run);
        return create(thread, how, is_first ? begin : run, argument); }"""
FORK_MOMENTS = {
    "as it starts": 'is_armed = 1; launch("a", 1, 1, 0);',
    "as it is about to start": 'is_armed = 1; launch("a", 1, 1, 0); tries = 0;',
    "later": 'launch("a", 1, 1, 0); usleep(100000); is_armed = 1; launch("b", 1, 1, 0);',
}


@pytest.mark.usefixtures("unsanitized")
@pytest.mark.parametrize("moment", FORK_MOMENTS)
def test_a_fork_while_the_tracer_s_thread_allocates(product, build_host, moment):
    """An allocator without fork handlers, like AddressSanitizer's, would stay locked in the child."""
    host = build_host(
        SLOW_ALLOCATOR
        + """int main(void) {
            int tries = 10000; MOMENT
            while (is_armed && tries--) usleep(1000);
            if (!fork()) { dprintf(1, "armed %d, locked %d", is_armed, is_locked); _exit(0); }
            wait(NULL); }""".replace("MOMENT", FORK_MOMENTS[moment])
    )
    assert product.traced(host, log="findings").stdout == "armed 0, locked 0"


@pytest.mark.usefixtures("unsanitized")  # a sanitizer's runtime is not safe in a signal handler
@pytest.mark.parametrize(("first", "status"), [('launch("big", 1, 2048, 0)', 7), ("0", 0)])
def test_exit_from_a_signal_handler(product, build_host, first, status):
    host = build_host(
        """static void leave(int number) { exit(0); }
        int main(int count, char **words) {
            FIRST; launch("a", 1, 1, 0); signal(SIGALRM, leave); ualarm(atoi(words[1]), 0);
            for (;;) { launch("a", 1, 1, 0); free(malloc(5000)); } }""".replace("FIRST", first)
    )
    env = product.preloading(product.new_folder(), error_exitcode=7)
    runs = [product.native(host, 2000 + 7 * i, env=env, timeout=20) for i in range(30)]
    assert {run.status for run in runs} == {status}


HANDLERS = {  # how each is installed, and what it does before it calls exit
    "stays": ("signal(SIGUSR1, leave)", ""),
    "puts back the default": ("signal(SIGUSR1, leave)", "signal(SIGUSR1, SIG_DFL)"),
    "puts back an empty action": ("set(leave, 0)", "set(SIG_DFL, 0)"),
    "ignores further signals": ("signal(SIGUSR1, leave)", "signal(SIGUSR1, SIG_IGN)"),
    "runs once": ("set(leave, SA_RESETHAND)", ""),
    "may nest": ("set(leave, SA_NODEFER)", ""),
    "is strict C": ("sysv_signal(SIGUSR1, leave)", ""),
    "is strict C and ignores": ("sysv_signal(SIGUSR1, leave)", "sysv_signal(SIGUSR1, SIG_IGN)"),
}


@pytest.mark.usefixtures("unsanitized")
@pytest.mark.parametrize("name", HANDLERS)
def test_exit_from_a_handler_that_interrupts_the_driver(product, build_host, standin, name):
    # On Arm, the C library leaves part of an action to whatever was on the stack.
    source = """void gpu_lock(void);
    __attribute__((noinline)) static void wipe(void) { char stack[4096]; explicit_bzero(stack, sizeof stack); }
    static void set(void (*handler)(int), int flags) {
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL); }
    static void leave(int number) { wipe(); %s; exit(5); }
    int main(void) { launch("a", 1, 1, 0); wipe(); %s; gpu_lock(); raise(SIGUSR1); }"""
    install, tidy_up = HANDLERS[name]
    source = source % (tidy_up, install)
    host = build_host(source, "host.c", "-Wl,-z,now", standin / "libcuda.so.1")
    env = product.preloading(product.new_folder())
    assert product.native(host, env=env, timeout=20).status == 5


@pytest.mark.usefixtures("unsanitized")
def test_exit_from_a_handler_that_interrupts_the_loader(product, build_host):
    source = """static volatile int is_armed, is_locked;
    int dl_iterate_phdr(void *visit, void *data) {
        while (is_locked) pause();
        if (is_armed) { is_locked = 1; raise(SIGUSR1); }
        return ((int (*)(void *, void *))dlsym(RTLD_NEXT, "dl_iterate_phdr"))(visit, data); }
    static void leave(int number) { exit(5); }
    int main(void) { launch("a", 1, 1, 0); signal(SIGUSR1, leave); is_armed = 1; for (;;) launch("a", 1, 1, 0); }"""
    env = product.preloading(product.new_folder())
    outcome = product.native(build_host(source, "host.c", "-rdynamic"), env=env, timeout=20)
    assert outcome.status == 5
    assert "the last launches were not checked" in outcome.stderr


def test_a_signal_handler_s_exit_still_waits_for_the_gpu(product, build_host):
    host = build_host("""static void leave(int number) { exit(0); }
    int main(void) {
        launch("spinner", 300, 1, 0); launch("faulty", 1, 1, 0); signal(SIGUSR1, leave); raise(SIGUSR1); }""")
    traced = product.traced(host, error_exitcode=7)
    assert (traced.status, traced.kinds, traced.process["complete"]) == (7, ["kernel-fault"], True)


def test_a_hang_ends_a_signal_handler_s_wait_for_the_gpu(product, build_host):
    host = build_host("""static void leave(int number) { exit(0); }
    int main(void) { launch("spinner", 100000, 1, 0); signal(SIGUSR1, leave); raise(SIGUSR1); }""")
    options = {"hang_timeout_s": 0.3, "on_hang": "kill", "exit_wait_s": 100}
    outcome = product.native(
        host, env=product.preloading(product.new_folder(), **options), timeout=20
    )
    assert (outcome.status, "error[kernel-hang]" in outcome.stderr) == (-signal.SIGKILL, True)


def test_a_stalled_stderr_stops_no_launch_and_loses_no_finding(product, app):
    words = ["threads", 12000, "launch", "big,1,2048", "say", "done", "sleep", 300]
    env = product.preloading(product.new_folder(), log="all")
    with product.start(app, *words, env=env) as run:
        os.set_blocking(run.stdout.fileno(), False)
        deadline = time.monotonic() + 60
        while not (said := run.stdout.buffer.read()) and time.monotonic() < deadline:
            time.sleep(0.05)
        log = run.stderr.read()
    assert said == b"done\n"
    assert "lines are missing here" in log
    assert "error[launch-rejected]" in log
    assert log.endswith("96,001 launches, 8 syncs, 1 error, 0 warnings\n")


@pytest.mark.usefixtures("unsanitized", "standin")
def test_giving_up_at_any_point_leaves_the_program_as_it_was(product):
    program = product.build / "tests/programs/out_of_memory"
    native = product.native(program).stdout
    for failing in itertools.count(1):
        traced = product.traced(program, failing, markers="all", log="findings")
        assert (traced.status, traced.stdout) == (0, native), failing
        if "ran out of memory" not in traced.stderr:
            break
    assert failing > 20


@pytest.mark.parametrize("when", ["early", "late"])
@pytest.mark.parametrize("copy", ["libcupti.so.13", "old/libcupti.so.12"])
def test_a_profiler_that_uses_dlsym(product, standin, copy, when):
    cupti = standin / copy
    if copy.startswith("old"):  # as Triton's is named
        cupti = shutil.copy(cupti, product.scratch / "libcupti.so")
    traced = check_profiler(product, cupti, when, {"STANDIN": "cupti-holds-on"})
    assert "note:" not in traced.stderr


def test_a_profiler_that_looks_cupti_up_before_cuda_starts(product, build_host, standin):
    host = build_host("""int main(int count, char **words) {
        int (*enable)(int) = dlsym(dlopen(words[1], RTLD_NOW), "cuptiActivityEnable");
        printf("%d", enable(1)); launch("a", 1, 1, 0); }""")
    cupti = shutil.copy(standin / "old/libcupti.so.12", product.scratch / "libcupti.so")
    traced = product.traced(host, cupti)
    assert (traced.stdout, traced.process["launches"], traced.findings) == ("0", 1, [])


def test_a_profiler_is_told_the_version_of_its_own_copy(product, build_host, standin):
    host = build_host("""int main(int count, char **words) {
        unsigned version; launch("a", 1, 1, 0);
        ((int (*)(unsigned *))dlsym(dlopen(words[1], RTLD_NOW), "cuptiGetVersion"))(&version);
        printf("%u", version); }""")
    traced = product.traced(host, standin / "libcupti.so.13", cupti=standin / "old/libcupti.so.12")
    assert traced.stdout == "130001"


LINKED_PROFILER = """int cuptiSubscribe(void **, void *, void *);
static void ignore(void) {}
int subscribe(void) { void *handle; return cuptiSubscribe(&handle, ignore, NULL); }"""

LOADS_PROFILER = """static void *go(void *unused) { for (;;) launch("a", 1, 1, 1); }
int main(int count, char **words) {
    pthread_t thread; launch("a", 1, 1, 0);
    if (count > 2) { pthread_create(&thread, NULL, go, NULL); pthread_detach(thread); usleep(20000); }
    printf("%d", ((int (*)(void))dlsym(dlopen(words[1], RTLD_NOW), "subscribe"))());
    launch("faulty", 1, 1, 0); }"""


@pytest.fixture
def profiled(product, build_host, standin):
    flags = ["-shared", "-fPIC", standin / "old/libcupti.so.12", f"-Wl,-rpath,{standin}/old"]
    return [build_host(LOADS_PROFILER), build_host(LINKED_PROFILER, "profiler.c", *flags)]


def test_a_cupti_that_does_not_let_go_is_said(product, profiled):
    traced = product.traced(*profiled, env={"STANDIN": "cupti-holds-on"})
    assert traced.kinds == ["kernel-fault"]
    assert "the program's profiler may fail" in traced.stderr


@pytest.mark.usefixtures("unsanitized")
def test_launches_that_are_lost_in_a_move_are_said(product, profiled):
    traced = product.traced(*profiled, "busy", env={"STANDIN": "slow-finalise"}, log="findings")
    assert traced.status == 0
    assert "other threads ran unseen" in traced.stderr
