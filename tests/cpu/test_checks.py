"""The check option, on the simulated GPU."""

import itertools

import pytest
from support.checks import CASES, seeded_bugs
from support.scenes import words_of

pytestmark = pytest.mark.usefixtures("standin")


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(product, case, sanitized):
    if "address" in sanitized and case.words == "overrun_by_the_host":
        pytest.skip("AddressSanitizer stops the untraced program at its overrun")
    case.run(product)


@pytest.mark.parametrize("bug", seeded_bugs(96), ids=str)
def test_memory_bug(product, bug):
    bug.run(product)


TORCH_SWITCH, JAX_SWITCH = "PYTORCH_NO_CUDA_MEMORY_CACHING", "XLA_PYTHON_CLIENT_ALLOCATOR"
LIBRARY = """int cuMemAlloc_v2(void **, size_t), cuMemFree_v2(void *);
    void *take(size_t size) { void *p = 0; printf("%d ", cuMemAlloc_v2(&p, size)); return p; }
    void give(void *p) { printf("%d ", cuMemFree_v2(p)); }"""
CALLS = """void *take(size_t), give(void *);
    int cuStreamCreate(void **, int), cuStreamBeginCapture_v2(void *, int);
    int cuStreamEndCapture(void *, void **);"""


@pytest.fixture
def run(product, build_host):
    """Traces the body of a main function. A library of the given name has `take` and `give`."""

    def trace(body, *words, library="libplain.so", standin="", env=None, **options):
        driver = ["-Wl,--no-as-needed", "-l:libcuda.so.1"]
        built = build_host(LIBRARY, f"{library}.c", "-shared", "-fPIC", *driver)
        source = f"{CALLS} int main(int count, char **words) {{ {body}; synchronise(); }}"
        host = build_host(source, "host.c", built, *driver)
        variables = {"STANDIN": f"contents {standin}", **(env or {})}
        return product.traced(host, *words, env=variables, **options)

    return trace


def test_a_printf_of_too_many_values(run):
    body = 'launch("plain", 1, 1, 0); launch("printer", 3, 1, 0)'
    finding = run(body, standin="long-printf").finding
    assert (finding["kind"], finding["count"]) == ("printf-arguments", 3)
    assert "has 36 values" in finding["message"]
    assert run(body.replace("3", "50")).findings == []


@pytest.mark.parametrize(
    ("kernel", "words", "kinds"),
    [
        ("does_nothing", "old-ptx", ["empty-kernel"]),
        ("does_nothing", "", []),
        ("plain", "old-ptx", []),
    ],
)
def test_an_empty_kernel_for_an_older_gpu(product, run, kernel, words, kinds):
    body = f'load(words[1]); for (int i = 0; i < 2; i++) launch("{kernel}", 1, 1, 0)'
    traced = run(body, product.build / "tests/programs/traits.cubin", standin=words)
    assert traced.kinds == kinds
    assert all("compile with -arch=sm_90" in finding["help"] for finding in traced.findings)


@pytest.mark.parametrize(
    ("check", "ran", "missed"),
    [
        ("", [], "overruns, unwritten memory, stream races"),
        ("none", [], "overruns, unwritten memory, stream races"),
        (" Streams, memory ", ["memory", "streams"], "unwritten memory"),
        ("unwritten,", ["unwritten"], "overruns, stream races"),
        ("ALL", ["memory", "unwritten", "streams"], None),
    ],
)
def test_a_clean_summary_says_what_was_not_checked(run, check, ran, missed):
    traced = run('launch("plain", 1, 1, 0)', check=check)
    assert traced.process["checks"] == ran
    lines = [line for line in traced.stderr.splitlines() if "not checked" in line]
    expected = f"launchtrace: not checked: {missed}; LAUNCHTRACE_CHECK=all checks them"
    assert lines == [expected] * bool(missed)


@pytest.mark.parametrize(
    ("check", "given", "seen"),
    [
        ("memory", {}, "1 platform"),
        ("unwritten", {}, "1 platform"),
        ("streams", {}, " "),
        ("all", {TORCH_SWITCH: 0, JAX_SWITCH: "bfc"}, "0 bfc"),
    ],
)
@pytest.mark.usefixtures("unsanitized")
def test_pools_are_turned_off_unless_the_user_chose(product, check, given, seen):
    script = f'echo "${TORCH_SWITCH} ${JAX_SWITCH}"'
    assert product.traced("sh", "-c", script, env=given, check=check).stdout == f"{seen}\n"
    gated = product.gated("--check", check, "--", "sh", "-c", script, env=given)
    assert gated.stdout == f"{seen}\n"


@pytest.mark.parametrize(
    ("library", "env", "note"),
    [
        ("libc10_cuda.so", {}, "PyTorch's pool is off"),
        ("libc10_cuda.so", {TORCH_SWITCH: 0}, "PyTorch's pool is on"),
        ("xla_cuda_plugin.so", {JAX_SWITCH: "bfc"}, "JAX's pool is on"),
        ("cupy/memory.so", {}, "CuPy's pool hides"),
        ("xla_cuda_plugin.so", {}, None),
    ],
)
def test_a_framework_s_pool_gets_one_note(run, library, env, note):
    body = 'launch("plain", 1, 1, 0); give(take(1000)); take(2000)'
    notes = run(body, library=library, env=env, check="memory").process["notes"]
    assert [text.startswith(note) for text in notes] == [True] * bool(note)


@pytest.mark.parametrize("env", [{}, {TORCH_SWITCH: 0}])
def test_pytorch_s_other_error_for_a_lack_of_memory_gets_a_note(run, env):
    body = 'launch("plain", 1, 1, 0); take(1ULL << 46); take(1ULL << 46)'
    traced = run(body, library="libc10_cuda.so", env=env, check="memory")
    assert (traced.stdout, traced.findings) == ("2 2 ", [])
    assert traced.stderr.count("is not torch.OutOfMemoryError") == (not env)


@pytest.mark.parametrize(("library", "refused"), [("libc10_cuda.so", 0), ("libplain.so", 1)])
def test_only_pytorch_may_allocate_during_a_capture(run, library, refused):
    body = """void *stream, *graph; launch("plain", 1, 1, 0); void *early = take(1000);
        cuStreamCreate(&stream, 1); cuStreamBeginCapture_v2(stream, 0);
        void *inside = take(1000); give(early); printf("%d", cuStreamEndCapture(stream, &graph));
        if (inside) { give(inside); launch_with("pokes", 0, inside, 0); }
        launch_with("pokes", 0, early, 0)"""
    traced = run(body, library=library, check="memory")
    assert (set(traced.stdout) != {"0", " "}) == refused
    assert refused or traced.findings == []
    assert (f"{TORCH_SWITCH}=0 avoids both" not in traced.stderr) == refused


@pytest.mark.parametrize(
    ("library", "exempt", "guarded"),
    [("libnccl.so.2", "", 1), ("libmpi.so", "libmpi*", 1), ("libmpi.so", "libother*", 2)],
)
def test_a_library_s_own_buffers_can_be_left_alone(run, library, exempt, guarded):
    body = 'launch("plain", 1, 1, 0); give(take(1000)); allocate(1000)'
    traced = run(body, library=library, check="memory", check_except=exempt)
    assert (traced.stdout, traced.findings) == ("0 0 ", [])
    assert f"guarded {guarded} of 2 allocations" in traced.stderr


def test_leftovers_in_a_struct_do_not_hide_its_stale_pointer(run):
    body = """void *live = allocate(1000), *stale;
        for (int i = 0; i < 2000; i++) release(allocate(1000));
        for (int i = 0; i < 10; i++) {
            release(stale = allocate(1000));
            launch_closure("closure", (struct closure){.cells = live, .other = stale}); }
        release(stale = allocate(1000));
        launch_closure("closure", (struct closure){.cells = stale})"""
    finding = run(body, check="memory", log="findings").finding
    assert (finding["kind"], finding["launches"][0]["number"]) == ("use-after-free", 11)


@pytest.mark.parametrize(("align", "blamed"), [("size", True), ("full", False)])
def test_a_misalignment_that_the_check_may_have_caused_says_so(run, align, blamed):
    body = 'launch_with("misaligns", 0, allocate(1000), 0)'
    finding = run(body, standin="no-record", check="memory", check_align=align).finding
    assert ("check=memory may have caused this" in words_of(finding)) == blamed


@pytest.mark.usefixtures("unsanitized")
def test_buffers_can_be_freed_after_the_tracer_has_given_up(product):
    program, env = product.build / "tests/programs/out_of_memory", {"STANDIN": "contents"}
    native = product.native(program, env=env).stdout
    for failing in itertools.count(1):
        traced = product.traced(program, failing, env=env, check="all", log="findings")
        assert (traced.status, traced.stdout) == (0, native), failing
        if "ran out of memory" not in traced.stderr:
            break
    assert failing > 20
