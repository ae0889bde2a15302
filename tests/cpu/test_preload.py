"""LD_PRELOAD=libtrace.so ./app"""

import re
import sys
from pathlib import Path

import pytest
from support.product import HEADLINE, ROOT, line_of, place

SOURCE = ROOT / "tests/standin/app.c"
LAUNCH = ("app.c", line_of(SOURCE, "/* the launch */"))


def test_the_preload_needs_libc_alone_and_exports_little(product):
    dynamic = product.native("readelf", "-d", product.preload).stdout
    assert set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) <= {
        "libc.so.6",
        "libdl.so.2",
        "libpthread.so.0",
    }

    def exports(library):
        listed = product.native("nm", "-D", "--defined-only", "--format=just-symbols", library)
        return set(listed.stdout.split())

    cupti = "Subscribe Subscribe_v2 Unsubscribe EnableCallback EnableDomain EnableAllDomains"
    assert exports(product.preload) == {
        "__asan_default_options",
        "__gmon_start__",
        "dlsym",
        "launchtrace_link_v3",
        "launchtrace_finding_v1",
        "InitializeInjectionNvtx2",
        "InitializeInjectionNvtxExtension",
        *("sigaction", "signal", "__sysv_signal"),
        *(f"cupti{name}" for name in [*cupti.split(), "GetCallbackState", "Finalize"]),
        *(f"launchtrace_{name}_v1" for name in ("label", "findings", "wait", "describe")),
    }
    tracer = exports(product.preload.resolve().with_name("liblaunchtrace.so"))
    assert {name for name in tracer if not name.startswith("__odr_asan")} == {
        "InitializeInjection",
        "InitializeInjectionNvtx2",
    }


@pytest.mark.parametrize(
    "command",
    [
        ["bash", "-c", "echo $0; (echo sub); exit 3"],
        ["ls", "/"],
        [sys.executable, "-c", "print(1)"],
    ],
    ids=["bash", "ls", "python"],
)
def test_other_programs_are_unchanged_and_silent(product, command):
    native, traced = product.native(*command), product.traced(*command, error_exitcode=7)
    assert (traced.status, traced.stdout, traced.stderr) == (native.status, native.stdout, "")
    assert list(traced.traces.iterdir()) == []


def reads_in(run):
    """A process's count includes the children that it has waited for."""

    def so_far():
        return int(re.search(r"syscr: (\d+)", Path("/proc/self/io").read_text())[1])

    before = so_far()
    run()
    return so_far() - before


@pytest.mark.usefixtures("unsanitized")
@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs /proc/self/io")
def test_a_program_without_cuda_pays_few_reads(product):
    traced = reads_in(lambda: product.traced("true"))
    assert 0 < traced - reads_in(lambda: product.native("true")) < 12


def kernels_in(section):
    ptx_9 = "{0xba55ed50, 0x00100001, 32, 0, 0x01010001, 32, 0, 0, 0, 0, 0x00090000, 90}"
    return f'__attribute__((section("{section}"))) int in_{section[1:]}[] = {ptx_9};'


@pytest.mark.parametrize("sections", [0, 400])
def test_kernels_are_found_among_any_number_of_sections(product, build_host, sections):
    names = [*(f".other_{i}" for i in range(sections)), ".nv_fatbin"]
    host = build_host("\n".join([*map(kernels_in, names), "int main(void) {}"]))
    assert "built with CUDA 13" in product.traced(host, env={"STANDIN": "old-driver"}).stderr


@pytest.mark.parametrize(
    ("library", "counts"),
    [("libnvidia-work/libmine.c", True), ("libc.so.d/libmine.c", True), ("libnvidia-ml.c", False)],
)
def test_a_system_library_is_known_by_its_own_name(product, build_host, library, counts):
    linked = build_host(kernels_in(".nv_fatbin"), library, "-shared", "-fPIC")
    host = build_host("int main(void) {}", "host.c", "-Wl,--no-as-needed", linked)
    traced = product.traced(host, env={"STANDIN": "old-driver"})
    assert ("built with CUDA 13" in traced.stderr) == counts


def test_one_launch_among_hundreds_is_named(product, app):
    steps = ["repeat", 100, "good", "launch", "faulty", "repeat", 100, "good", "sync", "sync"]
    traced = product.traced(app, *steps)
    assert (traced.status, traced.stdout) == (0, product.native(app, *steps).stdout)
    (launch,) = traced.finding["launches"]
    assert (launch["number"], place(launch["stack"])) == (101, LAUNCH)
    assert place(traced.finding["noticed"]["stack"]) == ("app.c", line_of(SOURCE, "/* the sync */"))
    assert HEADLINE.findall(traced.stderr) == HEADLINE.findall(
        product.cli("report", traced.traces).stdout
    )


@pytest.mark.parametrize("standin_words", ["", "no-context-events"])
@pytest.mark.parametrize("ending", [[], ["reset"]])
def test_a_fault_that_nobody_waits_for(product, app, ending, standin_words):
    traced = product.traced(app, "launch", "faulty", *ending, env={"STANDIN": standin_words})
    assert "only by launchtrace's wait" in traced.finding["noticed"]["message"]


@pytest.mark.parametrize(
    "options",
    [
        {"markers": "off"},
        {"env": {"STANDIN": "no-events"}},
        {"env": {"STANDIN": "no-markers"}, "marker_method": "write"},
    ],
)
def test_without_markers_every_launch_since_the_sync_is_a_suspect(product, app, options):
    traced = product.traced(
        app, "launch", "a", "sync", "launch", "b", "launch", "faulty", "sync", **options
    )
    assert [launch["kernel"] for launch in traced.finding["launches"]] == ["b", "faulty"]


def test_sync_each_launch(product, app):
    steps = ["launch", "a", "launch", "faulty", "launch", "b"]
    traced = product.traced(app, *steps, markers="off", sync_each_launch=1)
    assert [launch["kernel"] for launch in traced.finding["launches"]] == ["faulty"]


def test_sync_each_launch_stands_aside_for_communication(product, app):
    steps = ["launch", "ncclDevKernel_spinner,300", "launch", "next,1,1,1"]
    first, second = product.traced(app, *steps, sync_each_launch=1).events("launch")
    assert second["time_ns"] - first["time_ns"] < 250e6


def test_sparse_markers(product, app):
    traced = product.traced(app, "deep", 1000, "launch", "faulty", "sync", markers="sparse")
    assert 1 < len(traced.finding["launches"]) <= 16


def test_a_launch_that_only_the_runtime_refuses(product, app):
    traced = product.traced(app, "launch", "big,1,2048", "check", "launch", "none,0", "sync")
    assert traced.stdout == "error 9\nsync 0\n"
    assert [f["error"] for f in traced.findings] == [
        "cudaErrorInvalidConfiguration",
        "cudaErrorInvalidValue",
    ]
    assert ["never" in f["notes"][0]["message"] for f in traced.findings] == [False, True]


def test_a_symbol_name_that_points_nowhere(product, app):
    assert product.traced(app, "launch", "nameless").events("launch")[0]["kernel"] == "nameless"


def test_arguments_enter_the_trace_only_with_a_finding(product, build_host):
    host = build_host("""int main(int count, char **words) {
        void *memory = allocate(4096);
        launch_with("healthy", 0, memory, 0x5ec2e7aa);
        release(memory);
        launch_with(words[1], 0, memory, 42);
    }""")
    faulted = product.traced(host, "faulty")
    assert faulted.finding["launches"][0]["arguments"][1]["value"] == "0x2a"
    assert ", 42\n" in faulted.stderr
    assert [place(note["stack"])[1] for note in faulted.finding["notes"]] == [4, 2]
    (trace,) = faulted.traces.iterdir()
    assert (0x5EC2E7AA).to_bytes(4, "little") not in trace.read_bytes()
    assert product.traced(host, "healthy").events("argument") == []


@pytest.mark.usefixtures("unsanitized")  # they reserve the stand-in's addresses
def test_freed_memory_whose_address_the_host_has_taken_over(product, build_host):
    host = build_host("""#include <sys/mman.h>
    int main(void) {
        void *memory = allocate(4096);
        release(memory);
        mmap(memory, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        launch_with("faulty", 0, memory, 0);
    }""")
    freed, _, taken = product.traced(host).finding["notes"]
    assert ("was freed here" in freed["message"], place(freed["stack"])[1]) == (True, 4)
    assert "now in ordinary host memory" in taken["message"]


def test_printf_without_counters_is_unknown_but_counted(product, app):
    traced = product.traced(app, "launch", "printer,9,256", "sync", env={"STANDIN": "no-counters"})
    usage = traced.process["printf"]
    assert (usage["written_bytes"], usage["lost_bytes"], usage["printed_lines"]) == (
        None,
        None,
        2048,
    )
    assert traced.findings == []
    assert "printf use unknown" in traced.stderr


def test_printf_buffer(product, app):
    assert product.traced(app, "launch", "printer,9,256", "sync").kinds == ["printf-overflow"]
    assert product.traced(app, "launch", "printer,9,256", "sync", printf_buffer="1M").kinds == []


def test_output_pending_at_exit(product, app):
    waited = product.traced(app, "launch", "printer,1,10")
    assert (waited.kinds, len(waited.stdout.splitlines())) == (["printf-unflushed"], 10)
    assert product.traced(app, "launch", "printer,1,10", exit_wait_s=0).stdout == ""


@pytest.mark.parametrize(
    ("env", "kind", "words"),
    [
        ({"STANDIN": "old-driver"}, "no-driver", "CUDA 12.4; the program was built with CUDA 13"),
        ({"STANDIN": "no-device", "CUDA_VISIBLE_DEVICES": ""}, "no-driver", "DEVICES is ''"),
        ({"STANDIN": "cupti-taken"}, "not-traced", "holds it"),
        ({"LAUNCHTRACE_CUPTI": "/no/libcupti.so"}, "not-traced", "/no/libcupti.so"),
        ({"CUDA_INJECTION64_PATH": "/other/tool.so"}, "not-traced", "names /other/tool.so"),
    ],
)
def test_a_run_that_cannot_work_says_why(product, app, env, kind, words):
    traced = product.traced(app, "launch", "a", "say", "done", env=env)
    assert (traced.status, traced.stdout, traced.kinds) == (0, "done\n", [kind])
    assert words in traced.stderr


@pytest.mark.usefixtures("unsanitized")
def test_a_real_program_without_a_driver(product):
    if product.cli("doctor").stdout.count("no libcuda") == 0:
        pytest.skip("this machine has a driver")
    traced = product.traced(product.build / "kernels/hello_sync")
    assert (traced.stdout, traced.kinds) == ("hello from the CPU\n", ["no-driver"])


@pytest.mark.parametrize(
    ("steps", "fail_on", "status"),
    [
        (["launch", "faulty"], "error", 7),
        (["launch", "faulty", "end", 3], "error", 3),
        (["launch", "printer"], "error", 0),
        (["launch", "printer"], "warning", 7),
    ],
)
def test_error_exitcode(product, app, steps, fail_on, status):
    traced = product.traced(app, "say", "kept", *steps, error_exitcode=7, fail_on=fail_on)
    assert (traced.status, traced.stdout[:5]) == (status, "kept\n")


def test_a_mistyped_option_does_not_stop_the_program(product, app):
    traced = product.traced(app, "launch", "a", "sync", markers="sometimes", colour=1)
    assert (traced.status, traced.stdout, traced.process["launches"]) == (0, "sync 0\n", 1)
    assert "LAUNCHTRACE_MARKERS cannot be 'sometimes': it takes one of launches" in traced.stderr
    assert "LAUNCHTRACE_COLOUR is not an option" in traced.stderr


def test_the_log_and_its_filters(product, app):
    def logged(*steps, **options):
        return re.findall(r"#(\d+) ", product.traced(app, *steps, **options).stderr)

    steps = ["repeat", 3, "a", "launch", "b,1,1,5", "launch", "a,2"]
    assert logged(*steps) == ["1", "4", "5"]
    assert logged(*steps, log="all") == ["1", "2", "3", "4", "5"]
    assert logged(*steps, log="findings") == []
    assert logged(*steps, kernel="b*") == logged(*steps, stream=2) == ["4"]
    assert logged(*steps, process=1) == []
    assert logged(*steps, "launch", "faulty", log="findings", last=2) == ["5", "6"]
    assert len(logged(*[word for grid in range(1, 200) for word in ("launch", f"a,{grid}")])) == 100


def test_log_file(product, app):
    traced = product.traced(app, "launch", "a", env={"JOB": "j"}, log_file="%q{JOB}.%p.100%%")
    assert traced.stderr == ""
    assert "#1 a" in (product.scratch / f"j.{traced.process['pid']}.100%").read_text()


def test_racing_threads_are_all_counted(product, app):
    traced = product.traced(app, "threads", 4000, hang_timeout_s=30)
    assert (traced.status, traced.findings, traced.process["launches"]) == (0, [], 32000), (
        traced.stderr
    )
    assert sum(sync["launches"] for sync in traced.events("sync")) == 32000


def test_labels_and_the_finding_count(product, app):
    steps = ["label", "first", "launch", "a", "findings", "label", "second", "launch", "faulty"]
    steps += ["label", "third", "findings"]
    traced = product.traced(app, *steps)
    assert (traced.stdout, traced.finding["label"]) == ("findings 0\nfindings 1\n", "second")
    assert product.native(app, *steps).stdout == "findings 0\nfindings 0\n"


@pytest.mark.parametrize("first", ["subscribe(); launch_twice();", "launch_twice(); subscribe();"])
def test_the_program_can_subscribe_to_cupti_too(product, build_host, standin, first):
    source = """
    int cuptiSubscribe(void **, void *, void *), cuptiFinalize(void);
    int cuptiEnableCallback(int, void *, int, int);
    static int calls;
    static void count(void *data) { ++*(int *)data; }
    static void subscribe(void) {
        void *handle;
        if (cuptiSubscribe(&handle, count, &calls) || cuptiEnableCallback(1, handle, 1, 307))
            exit(1);
    }
    static void launch_twice(void) { launch("a", 1, 1, 0); launch("a", 1, 1, 0); }
    int main(void) { FIRST launch_twice(); cuptiFinalize(); launch_twice(); printf("%d", calls); }
    """.replace("FIRST", first)
    host = build_host(source, "host.c", standin / "libcupti.so.13")
    traced = product.traced(host)
    assert (traced.stdout, traced.process["launches"]) == (product.native(host).stdout, 6)
    assert int(traced.stdout) >= 4


def test_the_tracer_moves_to_the_copy_of_cupti_that_the_program_loads(product, build_host, standin):
    copy = product.scratch / "libcupti.so.12"
    copy.write_bytes((standin / "libcupti.so.13").read_bytes())
    host = build_host("""static int calls;
    static void count(void *unused) { calls++; }
    int main(int total, char **words) {
        void *handle;
        launch("before", 1, 1, 0);
        dlopen(words[1], RTLD_NOW | RTLD_GLOBAL);
        int (*subscribe)(void **, void *, void *) = dlsym(RTLD_DEFAULT, "cuptiSubscribe");
        int (*enable)(int, void *, int, int) = dlsym(RTLD_DEFAULT, "cuptiEnableCallback");
        if (subscribe(&handle, count, NULL) || enable(1, handle, 1, 307)) return 1;
        launch("after", 1, 1, 0);
        printf("%d", calls); }""")
    traced = product.traced(host, copy)
    assert (traced.stdout, traced.process["launches"], traced.findings) == ("2", 2, [])


def test_the_program_s_cupti_calls_do_not_wait_for_a_stuck_set_up(product, build_host, standin):
    source = """int cuptiSubscribe(void **, void *, void *), cuptiEnableCallback(int, void *, int, int);
    static void ignore(void) {}
    static void *go(void *unused) { launch("a", 1, 1, 0); return NULL; }
    int main(void) {
        void *handle; pthread_t thread;
        cuptiSubscribe(&handle, ignore, NULL);
        pthread_create(&thread, NULL, go, NULL); pthread_detach(thread); usleep(500000);
        alarm(10); _exit(cuptiEnableCallback(1, handle, 1, 307)); }"""
    host = build_host(source, "host.c", standin / "libcupti.so.13")
    assert product.traced(host, env={"STANDIN": "stuck-registration"}).status == 0
