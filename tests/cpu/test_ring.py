"""The trace limit, wherever it falls, changes no finding."""

import random
import re

import pytest
from support.product import HEADLINE

MIB = 1 << 20
SUMMARY = re.compile(r"^launchtrace: [\d,]+ launch.*", re.MULTILINE)
VARIES = {"pid", "processes", "thread", "time_ns", "sequence"}


def without_what_varies(value):
    if isinstance(value, dict):
        return {k: without_what_varies(v) for k, v in value.items() if k not in VARIES}
    return [without_what_varies(item) for item in value] if isinstance(value, list) else value


def essence(outcome):
    totals = {key: outcome.process[key] for key in ("launches", "syncs", "printf", "complete")}
    return without_what_varies(outcome.findings), totals


def assert_same_at_the_limit(product, command, limit=MIB, **options):
    limited = product.traced(*command, trace_limit=limit, **options)
    whole = product.traced(*command, **options)
    assert sum(trace.stat().st_size for trace in limited.traces.iterdir()) <= limit
    assert limited.process["dropped_events"] > whole.process["dropped_events"] == 0
    assert essence(limited) == essence(whole), command
    if limited.process["complete"]:
        text = product.cli("report", limited.traces).stdout
        assert sorted(HEADLINE.findall(text)) == sorted(HEADLINE.findall(limited.stderr))
        assert SUMMARY.findall(text) == SUMMARY.findall(limited.stderr) != []
    return limited


def random_steps(choose, limit):
    def filler(share):
        count = int(choose.uniform(0.1, 1) * share * limit) // 256 * 4
        return choose.choice([["deep", count], ["syncs", count], ["repeat", count, "a,1,1,2"]])

    def mistake():
        many = choose.choice([1, 3, 5000])
        return choose.choice(
            [
                ["repeat", many, "big,1,2048"],
                ["repeat", many, "empty,0"],
                ["grids", many],
                ["bad-frees", many],
                ["check"],
                ["check"],
                ["launch", "printer,9,256", "sync"],
                ["launch", "printer,1,8", "sync"],
                ["label", f"step {choose.randrange(3)}"],
                ["launch", "faulty", *filler(0.001), "syncs", many, "reset"],
                ["launch", "asserts", "sync", "reset"],
            ]
        )

    pieces = [mistake() for _ in range(choose.randint(2, 12))]
    pieces += [filler(0.7) for _ in range(5)] + [["syncs", limit // 50]]
    choose.shuffle(pieces)
    ending = choose.choice(
        [
            [],
            ["launch", "faulty"],
            ["sync", "end", "kill"],
            [
                "sync",
                "launch",
                "spinner,60000,1,5",
                "deep",
                limit // 60,
                "sleep",
                150,
                "end",
                "_exit",
            ],
        ]
    )
    return [word for piece in [*pieces, ending] for word in piece]


def test_random_mistakes_among_routine_events(product, app, ring_seed):
    choose = random.Random(ring_seed)
    limit = choose.randint(MIB, 2 * MIB)
    assert_same_at_the_limit(product, [app, *random_steps(choose, limit)], limit)


def test_an_error_that_is_read_after_the_ring_has_turned(product, app):
    steps = ["launch", "big,1,2048", "deep", 100000, "check", "sync"]
    limited = assert_same_at_the_limit(product, [app, *steps])
    assert limited.kinds == ["launch-rejected", "stale-error"]
    assert "never read" not in product.cli("report", limited.traces).stdout


@pytest.mark.parametrize("ending", [["end", "kill"], []], ids=["killed", "exits"])
def test_old_work_that_never_finished(product, app, ending):
    steps = ["label", "early", "launch", "spinner,60000,1,5", "label", "late", "deep", 100000]
    command = [app, *steps, "sleep", 150, *ending]
    finding = assert_same_at_the_limit(product, command, exit_wait_s=0.1).finding
    assert (finding["label"], finding["launches"][0]["kernel"]) == ("early", "spinner")


def test_a_hang_before_the_ring_turned(product, app):
    steps = [
        "launch",
        "spinner,60000,1,5",
        "sleep",
        600,
        "repeat",
        50000,
        "big,1,2048",
        "end",
        "kill",
    ]
    limited = product.traced(app, *steps, trace_limit="1M", hang_timeout_s=0.2)
    assert limited.kinds == ["kernel-hang", "launch-rejected"]
    assert limited.findings[0]["launches"][0]["kernel"] == "spinner"


def test_threads_lose_no_count_and_keep_their_order(product, app):
    traced = product.traced(app, "threads", 20000, trace_limit="1M")
    assert (traced.process["launches"], traced.process["syncs"], traced.kinds) == (160000, 8, [])
    numbers = [launch["number"] for launch in traced.events("launch")]
    assert numbers == list(range(numbers[0], 160001))
    assert len(numbers) > 4000


def test_a_site_that_is_refused_in_ever_new_shapes_does_not_fill_the_trace(product, app):
    finding = product.traced(app, "grids", 50000, trace_limit="1M").finding
    assert (finding["kind"], finding["count"]) == ("launch-rejected", 50000)


def test_a_trace_comes_through_a_pipe(product, app):
    (trace,) = product.traced(app, "threads", 2000, "launch", "faulty").traces.iterdir()
    piped = product.native("sh", "-c", f"cat {trace} | {product.command} report /dev/stdin")
    assert piped.stdout == product.cli("report", trace).stdout
    assert "16,001 launches" in piped.stdout


def test_a_trace_that_is_cut_anywhere_is_not_clean(product, app):
    (trace,) = product.traced(app, "threads", 400).traces.iterdir()
    data, cut = trace.read_bytes(), product.scratch / "cut.ltrace"
    for size in random.Random(1).sample(range(17, len(data.rstrip(b"\0"))), 40):
        cut.write_bytes(data[:size])
        outcome = product.cli("report", "--format", "json", cut)
        assert (outcome.status, "is cut short" in outcome.stderr) == (2, True), outcome.stderr


def test_a_trace_can_be_read_while_its_ring_turns(product, app):
    traces = product.new_folder()
    variables = product.preloading(traces, trace_limit="1M", log="findings")
    with product.start(app, "sync", "say", "ready", "deep", 10**9, env=variables) as run:
        try:
            assert run.stdout.readline() == "sync 0\n"
            assert [product.cli("report", traces).status for _ in range(30)] == [0] * 30
        finally:
            run.kill()


def on_streams(streams, count):
    return [word for n in range(1, streams + 1) for word in ("repeat", count, f"a,1,1,{n}")]


@pytest.mark.parametrize("ending", [["end", "kill"], []], ids=["killed", "exits"])
def test_more_unfinished_work_than_the_ring_holds(product, app, ending):
    early = ["launch", "printer,4,4", "sync", "repeat", 500, "big,1,2048"]
    command = [app, *early, *on_streams(12, 2000), *ending]
    traced = product.traced(*command, trace_limit="1M", markers="off", exit_wait_s=0)
    refusal, unfinished = traced.findings
    assert (refusal["count"], traced.process["printf"]["printed_lines"]) == (500, 16)
    assert re.search(r"with over [\d,]+ launches in flight", unfinished["message"])
    assert unfinished["launches"][0]["number"] == 502
    assert ending or unfinished["message"] in traced.stderr


def test_more_suspects_than_the_ring_holds(product, app):
    command = [app, *on_streams(8, 2000), "launch", "faulty", "sync"]
    finding = product.traced(*command, trace_limit="1M", markers="off").finding
    assert finding["launches"][-1]["kernel"] == "faulty"
    assert "are left out" in finding["notes"][0]["message"]


def test_work_that_died_with_its_stream_is_not_called_finished(product, app):
    steps = [
        "launch",
        "good",
        "launch",
        "faulty",
        "launch",
        "after",
        "sync",
        "reset",
        "end",
        "kill",
    ]
    text = product.cli("report", product.traced(app, *steps).traces).stdout
    assert re.findall(r"#\d (\w+) .*, finished", text) == ["good"]


@pytest.mark.usefixtures("unsanitized")
def test_the_file_grows_only_inside_the_program_s_calls(product, build_host):
    """A program may close every descriptor between two calls, and reuse the numbers."""
    host = build_host(
        """#include <stdarg.h>
        #include <sys/syscall.h>
        static _Atomic int by_others;
        int open(const char *path, int flags, ...) {
            va_list rest; va_start(rest, flags);
            by_others += syscall(SYS_gettid) != getpid() && strstr(path, ".ltrace");
            return syscall(SYS_openat, AT_FDCWD, path, flags, va_arg(rest, int));
        }
        int main(void) {
            for (int i = 0; i < 200000; i++) launch("a", 1, 1, 0);
            printf("%d", by_others);
        }""",
        "host.c",
        "-rdynamic",
    )
    assert int(product.traced(host).stdout) <= 1, "one is for its own progress events"


@pytest.mark.usefixtures("unsanitized")
def test_a_thread_that_syncs_takes_its_chunks_while_it_waits(product, build_host):
    host = build_host(
        """#include <stdarg.h>
        #include <sys/syscall.h>
        static _Thread_local int is_launching, in_launches;
        int open(const char *path, int flags, ...) {
            va_list rest; va_start(rest, flags);
            in_launches += is_launching && strstr(path, ".ltrace");
            return syscall(SYS_openat, AT_FDCWD, path, flags, va_arg(rest, int));
        }
        int main(void) {
            for (int round = 0; round < 200; round++) {
                is_launching = round > 2;
                for (int i = 0; i < 20; i++) launch("a", 1, 1, 0);
                is_launching = 0;
                synchronise();
                usleep(1000);
            }
            printf("%d", in_launches);
        }""",
        "host.c",
        "-rdynamic",
    )
    assert int(product.traced(host).stdout) <= 3, "of about 20 chunks; a spare can be late"
