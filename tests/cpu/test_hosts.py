"""Awkward programs keep their output and exit status under the tracer."""

import os
import shutil
import subprocess
import sys

import pytest
from support.product import place

HOSTS = {
    "constructor, destructor and atexit": (
        3,
        """static void go(void) { printf("%d", launch("a", 1, 1, 0)); }
        __attribute__((constructor)) static void before(void) { atexit(go); go(); }
        __attribute__((destructor)) static void after(void) { go(); }
        int main(void) { return 4; }""",
    ),
    "errno": (
        2,
        """int main(void) {
            launch("a", 1, 1, 0); errno = 77; launch("b", 1, 1, 0); printf("%d", errno); }""",
    ),
    "signal handlers": (
        20000,
        """static volatile sig_atomic_t elsewhere; static pid_t self;
        static void on(int number) { elsewhere |= syscall(SYS_gettid) != self; }
        static struct sigaction before[NSIG];
        static int untouched(void) {
            int same = 1;
            for (int number = 1; number < 32; number++) {
                struct sigaction now = {0}; sigaction(number, NULL, &now);
                same &= number == SIGALRM || now.sa_handler == before[number].sa_handler;
            }
            return same;
        }
        int main(void) {
            for (int number = 1; number < 32; number++) sigaction(number, NULL, &before[number]);
            self = getpid(); signal(SIGALRM, on); ualarm(200, 200);
            for (int i = 0; i < 20000; i++) launch("a", 1, 1, 0);
            ualarm(0, 0);
            printf("%d %d", elsewhere, untouched()); }""",
    ),
    "the handler for crashes": (
        1,
        """int main(void) {
            struct sigaction now; launch("a", 1, 1, 0); synchronise(); sigaction(SIGSEGV, NULL, &now);
            printf("%d", now.sa_handler == SIG_DFL); }""",
    ),
    "dlsym, which depends on its caller": (
        1,
        """int main(void) {
            launch("a", 1, 1, 0);
            printf("%d", dlsym(RTLD_NEXT, "dlsym") == dlsym(RTLD_DEFAULT, "dlsym"));
            printf(" %d %d", !dlsym(RTLD_DEFAULT, "missing"), !!dlerror()); }""",
    ),
    "exec and spawn": (
        1,
        """int main(int count, char **words) {
            pid_t child; int status; char *echo[] = {"echo", "child", NULL};
            launch("a", 1, 1, 0); synchronise();
            posix_spawnp(&child, "echo", NULL, NULL, echo, environ); waitpid(child, &status, 0);
            execvp("echo", echo); }""",
    ),
    "thousands of threads and streams": (
        3000,
        """static void *go(void *stream) { launch("a", 1, 1, (long)stream); return NULL; }
        int main(void) {
            for (long i = 0; i < 3000; i++) {
                pthread_t thread; pthread_create(&thread, NULL, go, (void *)i); pthread_join(thread, NULL);
            } }""",
    ),
    "a thread with a small stack": (
        1,
        """static void *go(void *unused) { launch("a", 1, 1, 0); return NULL; }
        int main(void) {
            pthread_attr_t small; pthread_attr_init(&small); pthread_attr_setstacksize(&small, 1 << 16);
            pthread_t thread; pthread_create(&thread, &small, go, NULL); pthread_join(thread, NULL); }""",
    ),
    "a cancelled thread": (
        2,
        """static void *go(void *unused) {
            pthread_cancel(pthread_self()); launch("b", 1, 1, 0); pthread_testcancel(); return NULL; }
        int main(void) {
            void *result; pthread_t thread; launch("a", 1, 1, 0);
            pthread_create(&thread, NULL, go, NULL); pthread_join(thread, &result);
            printf("%d", result == PTHREAD_CANCELED); }""",
    ),
    "descriptors closed and reused": (
        40001,
        """int main(void) {
            launch("a", 1, 1, 0);
            for (int file = 3; file < 64; file++) close(file);
            int files[8];
            for (int i = 0; i < 8; i++) files[i] = open(".", O_TMPFILE | O_RDWR, 0600);
            for (int i = 0; i < 40000; i++) launch(i % 2 ? "b" : "c", 1, 1, 0);
            for (int i = 0; i < 8; i++) printf("%ld ", (long)lseek(files[i], 0, SEEK_END)); }""",
    ),
}


# Without unwind tables, libunwind guesses, and has to test the addresses that it reads.
@pytest.mark.parametrize(
    "tables", ["-fasynchronous-unwind-tables", "-fno-asynchronous-unwind-tables"]
)
@pytest.mark.parametrize("name", HOSTS)
def test_host(product, build_host, name, tables):
    launches, source = HOSTS[name]
    host = build_host(source, "host.c", tables)
    native, traced = product.native(host), product.traced(host)
    assert (traced.status, traced.stdout) == (native.status, native.stdout), traced.stderr
    assert (traced.process["launches"], traced.findings) == (launches, [])


def test_the_tracer_s_thread_takes_no_descriptor_of_the_program_s(product, build_host):
    """One that it took could be closed and reused under it. Here there is none to take."""
    host = build_host("""#include <sys/stat.h>
    int main(void) {
        struct stat log;
        launch("a", 1, 1, 0);
        launch("spinner", 60000, 1, 0);
        if (syscall(436, 1000, 1000, 0)) return 77; /* close_range */
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64});
        while (dup(0) >= 0) continue;
        for (int i = 0; i < 1000 && (stat("log", &log) || !log.st_size); i++) usleep(10000);
        _exit(0); }""")
    traced = product.traced(host, log="findings", log_file="log", hang_timeout_s=0.5)
    if traced.status == 77:
        pytest.skip("this kernel has no close_range")
    log = (product.scratch / "log").read_text()
    assert (traced.status, traced.stderr) == (0, "")
    assert "kernel-hang" in log
    assert "host.c:5" in log
    assert 'launch("spinner", 60000, 1, 0);' in log
    assert traced.kinds[0] == "kernel-hang"


def test_a_launch_from_a_library_constructor(product, build_host):
    source = '__attribute__((constructor)) static void early(void) { launch("faulty", 1, 1, 0); }'
    library = build_host(source, "library.c", "-shared", "-fPIC")
    host = build_host("int main(void) { return 0; }", "host.c", "-Wl,--no-as-needed", library)
    assert place(product.traced(host).finding["launches"][0]["stack"]) == ("library.c", 1)


LAUNCHERS = """static void *go(void *unused) { for (;;) launch("a", 1, 1, 1); }
static void start(void) {
    launch("a", 1, 1, 0);
    for (int i = 0; i < 3; i++) { pthread_t t; pthread_create(&t, NULL, go, NULL); pthread_detach(t); }
}"""


def test_exit_while_other_threads_launch(product, build_host):
    host = build_host(
        LAUNCHERS + 'int main(void) { start(); usleep(20000); puts("bye"); exit(5); }'
    )
    for _ in range(10):
        traced = product.traced(host)
        assert (traced.status, traced.stdout, traced.process["complete"]) == (5, "bye\n", True)


@pytest.mark.usefixtures("unsanitized")  # their runtimes do not survive this fork either
def test_fork_in_the_middle_of_launches(product, build_host):
    host = build_host(
        LAUNCHERS
        + """int main(void) {
        start();
        for (int i = 0, status; i < 100; i++) {
            if (!fork()) { alarm(5); exit(!dlopen("libm.so.6", RTLD_NOW)); }
            if (wait(&status) < 0 || status) return 1;
        } }"""
    )
    traced = product.traced(host, trace_limit="8M")
    assert (traced.status, len(traced.report["processes"])) == (0, 1)


@pytest.mark.usefixtures("unsanitized")  # giving up abandons memory
def test_a_driver_that_makes_the_set_up_wait_for_a_waiting_thread(product, app):
    gated = product.gated(
        app,
        "threads",
        4,
        "say",
        "done",
        env={"STANDIN": "stuck-registration", "LAUNCHTRACE_MARKER_METHOD": "write"},
    )
    assert (gated.status, gated.stdout, gated.kinds) == (1, "done\n", ["not-traced"])
    assert "set-up is stuck in another thread" in gated.stderr


def test_a_forked_child_that_uses_cuda(product, build_host):
    host = build_host("""int main(void) {
        launch("a", 1, 1, 0);
        if (!fork()) { release(NULL); allocate(8); allocate(8); _exit(0); }
        wait(NULL); }""")
    finding = product.traced(host).finding
    assert (finding["kind"], finding["count"]) == ("used-after-fork", 2)
    assert [place(note["stack"])[1] for note in (finding["noticed"], *finding["notes"])] == [3, 2]


def test_a_kernel_still_running_at_exit(product, app):
    traced = product.traced(app, "launch", "spinner,60000", exit_wait_s=0.1)
    assert (traced.status, traced.kinds) == (0, ["not-traced"])
    assert traced.finding["launches"][0]["kernel"] == "spinner"


def test_another_library_at_an_unloaded_one_s_address(product, build_host):
    source = "int go(const char *kernel) { return !launch(kernel, 1, 1, 0); }"
    first = build_host(source, "first.c", "-shared", "-fPIC")
    second = build_host("\n" + source, "other.c", "-shared", "-fPIC")
    host = build_host("""int main(int count, char **words) {
        launch("a", 1, 1, 0);
        for (int i = 1; i < count; i++) {
            void *library = dlopen(words[i], RTLD_NOW);
            int (*go)(const char *) = dlsym(library, "go");
            printf("%p\\n", go);
            for (int j = 0; j < 100; j++) go("a");
            dlclose(library);
        } }""")
    traced = product.traced(host, first, second, log="findings")
    places = [place(launch["stack"]) for launch in traced.events("launch")[1:]]
    assert places == [("first.c", 1)] * 100 + [("other.c", 2)] * 100
    if len(set(traced.stdout.split())) > 1:
        pytest.skip("the loader chose another address")


def test_remembered_stacks_stay_exact_when_frames_vary_in_size(product, build_host):
    """Each path leaves its return addresses behind in the other's unused stack."""
    host = build_host("""#define KEPT __attribute__((noinline))
    KEPT int leaf(int grid, int room) { char *volatile gap = __builtin_alloca(room); return !launch("a", grid, 1, 0); }
    KEPT int narrow(int room) { return 1 + leaf(1, room + 512); }
    KEPT int wide(int room) { char *volatile gap = __builtin_alloca(room); return 1 + leaf(2, 512); }
    int main(void) { for (int i = 0; i < 3000; i++) (i % 3 ? narrow : wide)(16 * (i % 37)); }""")
    launches = product.traced(host).events("launch")
    paths = {(e["grid"][0], *(frame["function"] for frame in e["stack"])) for e in launches}
    assert paths == {(1, "leaf", "narrow", "main"), (2, "leaf", "wide", "main")}


@pytest.mark.parametrize("between", ["", "cuStreamSynchronize(NULL);"])
def test_a_handle_that_comes_back_is_another_stream(product, build_host, between):
    source = f"""int cuStreamSynchronize(void *);
    int main(void) {{
        alarm(20);
        for (int i = 0; i < 3; i++) {{
            synchronise(); {between}
            launch("a", 1, 1, 0); launch("a", 1, 1, 0); reset();
        }} }}"""
    launches = product.traced(build_host(source, "host.c", "-l:libcuda.so.1")).events("launch")
    streams = [launch["stream"] for launch in launches]
    assert (streams[::2], len(set(streams))) == (streams[1::2], 3)


@pytest.mark.usefixtures("unsanitized")
def test_exceptions_and_thread_exits_through_cpp_under_python(product, build_host):
    source = """struct Guard { ~Guard() { puts("unwound"); } };
    static void *leave(void *cancels) {
        Guard guard; launch("a", 1, 1, 0);
        if (!cancels) pthread_exit(NULL);
        pthread_cancel(pthread_self()); pause(); return NULL;
    }
    extern "C" void go() {
        try { Guard guard; launch("a", 1, 1, 0); throw 1; } catch (int) { puts("caught"); }
        for (long i = 0; i < 2; i++) { pthread_t t; pthread_create(&t, NULL, leave, (void *)i); pthread_join(t, NULL); }
    }"""
    library = build_host(source, "library.cpp", "-shared", "-fPIC")
    traced = product.traced(sys.executable, "-c", f"import ctypes; ctypes.CDLL('{library}').go()")
    assert (traced.status, traced.stdout) == (0, "unwound\ncaught\nunwound\nunwound\n")


def test_a_closed_stderr_that_a_file_then_takes(product, build_host):
    host = build_host("""int main(void) {
        printf("%d", open("data", O_WRONLY | O_CREAT, 0600)); launch("faulty", 1, 1, 0); }""")
    traced = product.traced("sh", "-c", f"exec {host} 2>&-")
    assert (traced.stdout, (product.scratch / "data").read_text()) == ("2", "")
    assert traced.kinds == ["kernel-fault"]


def test_stderr_that_nobody_reads(product, app):
    reading, writing = os.pipe()
    os.close(reading)
    variables = product.preloading(product.new_folder())
    with product.start(
        app, "launch", "faulty", "say", "done", env=variables, stderr=writing
    ) as run:
        assert (run.stdout.read(), run.wait()) == ("done\n", 0)
    os.close(writing)


@pytest.mark.usefixtures("unsanitized")
def test_a_host_with_address_sanitizer(product, build_host):
    host = build_host(
        'int main(void) { launch("faulty", 1, 1, 0); }', "host.c", "-fsanitize=address"
    )
    traced = product.traced(host)
    assert (traced.status, traced.kinds) == (0, ["kernel-fault"]), traced.stderr


FAULTS = 'int main(void) {\n launch("faulty", 1, 1, 0);\n return 0; }'


def test_a_stripped_binary_with_and_without_its_debug_file(product, build_host):
    host = build_host(FAULTS)
    subprocess.run(["objcopy", "--only-keep-debug", host, f"{host}.debug"], check=True)
    subprocess.run(
        ["objcopy", "--strip-all", f"--add-gnu-debuglink={host}.debug", host], check=True
    )
    assert place(product.traced(host).finding["launches"][0]["stack"]) == ("host.c", 2)
    os.unlink(f"{host}.debug")
    bare = product.traced(host)
    assert bare.finding["launches"][0]["stack"][0]["line"] is None
    assert "host+0x" in bare.stderr
    assert "compiling with -g" in bare.stderr


@pytest.mark.parametrize("link", ["absolute", "relative", "of another build"])
def test_debug_information_that_dwz_has_shared(product, build_host, link):
    source = """static inline __attribute__((always_inline)) void %s(void) {
        launch("faulty", 1, 1, 0); }
    int main(void) {
        launch("a", 1, 1, 0); int lowest = dup(0); close(lowest);
        %s(); synchronise(); printf("%%d kept", dup(0) - lowest); }"""

    def share(name, function):
        host = build_host(source % (function, function), f"{name}.c")
        common = product.scratch / f"{name}.common"
        twin = shutil.copy(host, f"{host}.twin")
        stored = common.name if link == "relative" else common
        subprocess.run(["dwz", "-m", common, "-M", stored, host, twin], check=True)
        return host, common

    host, common = share("host", "start_the_work")
    if link == "of another build":
        share("other", "something_else")[1].replace(common)
    traced = product.traced(host, log="findings")
    functions = [frame["function"] for frame in traced.finding["launches"][0]["stack"]]
    assert traced.stdout == "0 kept"
    assert functions == ["start_the_work", "main"][link == "of another build" :]


def test_spaces_and_other_alphabets_in_paths(product, build_host):
    host = build_host(FAULTS, "mein Ordner/größe 日本.c")
    gated = product.cli("run", "--dir", "die Spuren/é", "--", host)
    assert gated.status == 1
    assert "mein Ordner/größe 日本.c:2" in gated.stderr


def test_after_a_rebuild_no_line_comes_from_the_wrong_binary(product, build_host):
    source = FAULTS.replace("{\n", '{ launch("a", 1, 1, 0);\n')
    traced = product.traced(build_host(source))
    build_host("\n\n\nint other(void) { return 1; }\n" + source)
    assert place(traced.finding["launches"][0]["stack"]) == ("host.c", 2)
    assert traced.events("launch")[0]["stack"][0]["line"] is None
