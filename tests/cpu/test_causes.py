"""Why a kernel faulted: the driver's record, the pointers inside arguments, and the kernel's code."""

import random

import pytest
from support.product import ROOT, line_of, place
from support.scenes import names, words_of

LINES = ROOT / "tests/programs/lines.cu"
FLOATS = "_Z14indexed_writesPfi"


@pytest.fixture
def run(product, build_host):
    """Traces the body of a main function, whose driver fetches a record of each fault."""

    def trace(body, *words, env=None, **options):
        source = f"int main(int count, char **words) {{ {body}; synchronise(); }}"
        host = build_host(source, "host.c", "-Wl,--no-as-needed", "-l:libcuda.so.1")
        return product.traced(host, *words, env=env, **options)

    return trace


@pytest.fixture
def cubin(product):
    return lambda name="lines": product.build / f"tests/programs/{name}.cubin"


@pytest.mark.parametrize(
    ("kernel", "kind"), [("reads", "read"), ("writes", "write"), ("adds", "atomic")]
)
def test_the_access_and_its_page(run, kernel, kind):
    finding = run(f'launch_with("{kernel}", 0, (void *)0x7000dead0123, 0)').finding
    assert finding["access"] == {
        "kind": kind,
        "address": "0x7000dead0000",
        "granularity_bytes": 4096,
    }
    assert "within the 4 KiB at 0x7000dead0000" in words_of(finding)
    assert finding["device_stack"] is None


@pytest.mark.parametrize(
    "switch", ["record-withheld", *(f"scrambled-record={seed}" for seed in range(12))]
)
def test_a_record_that_is_withheld_or_scrambled_changes_nothing(run, switch):
    body = 'void *p = allocate(64); release(p); launch_with("writes", 0, p, 0)'
    without, spoilt = (run(body, env={"STANDIN": s}).finding for s in ("no-record", switch))
    assert (spoilt["access"], spoilt["device_stack"]) == (None, None)
    assert words_of(spoilt) == words_of(without)
    assert "was freed" in words_of(spoilt)


@pytest.mark.parametrize(
    ("size", "index", "says"),
    [
        (4096, 1024, "less than 4 KiB past the end of the buffer of the 1st argument (float*)"),
        (4096, 1024 + (1 << 18), "about 1 MiB past the end"),
        (4096, -(1 << 18), "before the start of"),
        (4096, 1 << 30, "the nearest that it was given"),
        (12 << 30, -(1 << 31) + 5000, "2^32 elements of 4 bytes before a place in"),
    ],
)
def test_the_address_is_related_to_a_buffer(run, size, index, says):
    finding = run(f'void *p = allocate({size}L);\nlaunch_with("{FLOATS}", 0, p, {index})').finding
    assert says in finding["notes"][-1]["message"]
    assert place(finding["notes"][-1]["stack"]) == ("host.c", 1)
    assert ("wrap" in words_of(finding)) == ("2^32" in says)


def test_a_buffer_out_of_any_index_s_reach_is_not_named(run):
    body = (
        'launch_closure("closure", (struct closure){NULL, (void *)0x7000dead0000, allocate(4096)})'
    )
    assert "buffer" not in words_of(run(body).finding)


@pytest.mark.parametrize(
    ("pointer", "index", "says"),
    [
        ("NULL", 1 << 25, "the 1st argument (float*) is null"),
        (
            "allocate(1L << 44)",
            1 << 25,
            "is null, and this earlier allocation of 16 TiB had failed",
        ),
        ("(char *)malloc(1 << 16) + 60000", -5000, "an address in ordinary host memory"),
    ],
)
def test_a_stray_pointer_is_named_at_a_distance(run, pointer, index, says):
    assert says in words_of(run(f'launch_with("{FLOATS}", 0, {pointer}, {index})').finding)


def test_a_failed_allocation_does_not_make_every_low_address_null(run):
    body = f'allocate(1L << 44); launch_with("{FLOATS}", 0, (void *)0xdead0000, 0)'
    assert "null" not in words_of(run(body).finding)


def test_a_negative_index_through_a_null_pointer(run):
    finding = run(f'launch_with("{FLOATS}", 0, NULL, -1)').finding
    assert finding["access"]["address"] == "0xfffffffffffff000"
    assert "the 1st argument (float*) is null" in words_of(finding)


@pytest.mark.parametrize("kernel", ["_Z7closureIZ4mainEUliE_EvT_i", "_Z7closureI4ViewEvT_i"])
def test_only_a_lambda_is_asked_about_this(run, kernel):
    finding = run(f'launch_closure("{kernel}", (struct closure){{NULL, &count}})').finding
    assert "ordinary host memory" in words_of(finding)
    assert ("capture `this`" in finding["help"]) == ("View" not in kernel)


@pytest.mark.parametrize(
    ("making", "says"),
    [
        ("allocate(4096); release(p)", "the pointer at byte 8 of the 1st argument points into 4"),
        ("allocate(1L << 44)", "this earlier allocation of 16 TiB had failed"),
        ("NULL", "the 1st argument has 0 at byte 8; is that a null pointer?"),
        ("malloc(64)", "the pointer at byte 8 of the 1st argument is 0x"),
    ],
)
def test_a_pointer_inside_a_struct(run, making, says):
    traced = run(
        f"""void *good = allocate(4096); static void *p; p = {making};
        launch_closure("closure", (struct closure){{"a label", p, good, 0x5ec2e7aa5ec2e7aa}})"""
    )
    assert says in words_of(traced.finding)
    assert "byte 0" not in words_of(traced.finding), "the label is an unused host pointer"
    (trace,) = traced.traces.iterdir()
    assert (0x5EC2E7AA5EC2E7AA).to_bytes(8, "little") not in trace.read_bytes()


def test_the_suspect_that_points_at_the_address_comes_first(run):
    finding = run(
        """void *stale = allocate(4096), *good = allocate(1 << 20); release(stale);
        launch_with("spinner", 1, good, 0); launch_with("spinner", 2, NULL, 0);
        launch_closure("closure", (struct closure){NULL, stale})""",
        markers="off",
    ).finding
    assert names(finding) == ["closure", "spinner", "spinner"]
    assert "listed first" in words_of(finding)
    assert "null" not in words_of(finding)


def test_an_assert_gets_no_note_about_an_optional_pointer(run):
    finding = run('launch_with("_Z7assertsPfi", 0, NULL, 0)').finding
    assert ("null" in words_of(finding), finding["access"]) == (False, None)
    assert "requires `i < n`" in finding["help"]


def test_memory_that_was_freed_after_the_launch_is_not_blamed(run):
    body = f'void *p = allocate(4096); launch_with("{FLOATS}", 0, p, 1024); release(p)'
    assert "freed" not in words_of(run(body).finding)


@pytest.mark.parametrize("seed", range(10))
def test_seeded_buffers(run, seed):
    """Of many buffers, the one that was freed is named, by its size."""
    chance = random.Random(seed)
    sizes = chance.sample(range(1, 250), 30)
    stale = chance.randrange(len(sizes))
    body = "".join(f"void *p{i} = allocate({size} << 12);" for i, size in enumerate(sizes))
    others = [f"p{i}" for i in chance.sample([i for i in range(30) if i != stale], 2)]
    body += f"""\nrelease(p{stale});
        launch_closure("closure", (struct closure){{{others[0]}, p{stale}, {others[1]}}})"""
    (note,) = [n for n in run(body).finding["notes"] if "freed" in n["message"]]
    assert "at byte 8 " in note["message"]
    assert f" {4 * sizes[stale]} KiB" in note["message"]


# ---- The kernel's code ----

STORE = 0x40  # the offset of an instruction of the inlined store
MISALIGNS = f'launch_with("misaligns", 0, (char *)allocate(64) + 1, {STORE})'


def device_lines(finding):
    return [(frame["function"], frame["line"]) for frame in finding["device_stack"]]


def test_an_instruction_gives_the_line_and_its_callers(run, cubin):
    traced = run(f'load(words[1]); launch("plain", 1, 1, 0); {MISALIGNS}', cubin(), markers="off")
    assert names(traced.finding) == ["misaligns"]
    assert device_lines(traced.finding) == [
        ("put", line_of(LINES, "the inlined store")),
        ("misaligns", line_of(LINES, "// the call")),
    ]
    assert traced.finding["access"]["granularity_bytes"] == 1
    assert traced.finding["access"]["address"].endswith("1")
    assert "*cell = value;" in traced.stderr
    assert "--locate" not in traced.stderr


@pytest.mark.parametrize("kernel", ["wildly", "trespasses"])
def test_other_errors_with_an_instruction_give_the_exact_address(run, kernel):
    finding = run(f'launch_with("{kernel}", 0, (void *)0x7123456789ab0, 0)').finding
    assert finding["access"] == {"kind": None, "address": "0x7123456789ab0", "granularity_bytes": 1}


def test_a_free_that_is_still_queued_is_not_blamed(run):
    body = """char *p = allocate(4096), *q = allocate(4096); launch("spinner", 200, 1, 0);
        launch_with("misaligns_indexed", 0, p + 1, (q - p) / 4 + 16);
        int cuMemFreeAsync(void *, void *); cuMemFreeAsync(q, 0); launch("later", 1, 1, 0)"""
    words = words_of(run(body, markers="off").finding)
    assert ("the address was" in words, "freed" in words) == (True, False)


def test_kernels_of_one_name_have_their_own_lines(run, cubin):
    body = f"load(words[1]); load(words[2]); {MISALIGNS}"
    for order, text in [((1, 0), "// the call"), ((0, 1), "second module's call")]:
        files = [cubin(("lines", "second_lines")[i]) for i in order]
        assert device_lines(run(body, *files).finding)[-1][1] == line_of(LINES, text)


def test_a_kernel_without_lines(run, cubin):
    finding = run(f"load(words[1]); {MISALIGNS}", cubin("no_lines")).finding
    assert finding["device_stack"] is None
    assert "offset 0x40 in its kernel, whose lines were not found" in words_of(finding)


def test_an_instruction_in_no_known_kernel_rules_nothing_out(run, cubin):
    body = 'load(words[1]); launch("plain", 1, 1, 0); launch_with("misaligns", 0, words, 1 << 20)'
    finding = run(body, cubin(), markers="off").finding
    assert (sorted(names(finding)), finding["device_stack"]) == (["misaligns", "plain"], None)


def test_dynamic_shared_memory_that_was_not_given(run, cubin):
    finding = run('load(words[1]); launch_with("overshares", 0, NULL, 16)', cubin()).finding
    assert "uses dynamic shared memory, and the launch gave it none" in words_of(finding)
    assert finding["access"] is None


@pytest.mark.parametrize("kernel", ["allocates_and_writes", "writes"])
def test_the_heap_is_named_only_for_a_kernel_that_allocates(run, cubin, kernel):
    finding = run(f'load(words[1]); launch_with("{kernel}", 0, NULL, 0)', cubin()).finding
    assert ("heap of 1 KiB is used up" in words_of(finding)) == ("allocates" in kernel)


@pytest.mark.parametrize(
    ("last", "suspects"),
    [
        ("asserts", ["asserts_in_a_call", "asserts"]),
        ("asserts_elsewhere", ["asserts_in_a_call", "asserts_elsewhere"]),
    ],
)
def test_an_assert_rules_out_kernels_that_have_none(run, cubin, last, suspects):
    message = (
        f"{LINES}:1: void check(int): block: [0,0,0], thread: [0,0,0] Assertion `n != 7` failed."
    )
    body = f"""load(words[1]); launch("spinner", 50, 1, 0); launch("plain", 1, 1, 0);
        launch("asserts_in_a_call", 1, 1, 0); launch("{last}", 1, 1, 0)"""
    finding = run(body, cubin(), env={"STANDIN_ASSERT": message}, markers="off").finding
    assert names(finding) == suspects
    assert "2 other suspects could have been running, but cannot hold" in words_of(finding)


@pytest.mark.parametrize("name", ["lines", "debug_lines"])
def test_every_instruction_has_a_line_of_its_own_kernel(product, cubin, name):
    with open(cubin(name), "rb") as image:
        rows = product.ask_tracer("lines", "overshares", stdin=image)
    first = line_of(LINES, "void overshares")
    assert {int(row[2].rstrip(";")) - first for row in rows} == {0, 3, 4}
