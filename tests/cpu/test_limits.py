"""A hostile environment, long runs, and damaged traces."""

import os
import random
import signal
import struct
import time

import pytest
from support.allocator import REFUSING_ALLOCATOR
from support.product import ROOT

GOES_ON = 'for (int i = 0; i < 30000; i++) launch("a", 1, 1, 0); printf("%d", synchronise());'


def assert_goes_on_but_is_red(gated, cause):
    assert (gated.status, gated.stdout) == (1, "0"), gated.stderr
    assert gated.stderr.count(cause) == 1, gated.stderr


@pytest.mark.parametrize("when", ["", 'launch("a", 1, 1, 0);'], ids=["at start", "midway"])
@pytest.mark.parametrize(
    ("mischief", "cause"),
    [
        ("setrlimit(RLIMIT_FSIZE, &(struct rlimit){9999, 9999});", "File too large"),
        ('system("rm -r $LAUNCHTRACE_DIR; : > $LAUNCHTRACE_DIR");', "Not a directory"),
    ],
)
def test_a_trace_that_cannot_be_written(product, build_host, when, mischief, cause):
    gated = product.gated("--", build_host(f"int main(void) {{ {when} {mischief} {GOES_ON} }}"))
    assert (gated.status, gated.stdout) == (1, "0"), gated.stderr
    assert cause in gated.stderr.partition("\n")[0]


def test_a_folder_that_vanishes(product, build_host):
    source = 'int main(void) { launch("a", 1, 1, 0); system("rm -r $LAUNCHTRACE_DIR"); %s }'
    assert_goes_on_but_is_red(product.gated("--", build_host(source % GOES_ON)), "was removed")


@pytest.mark.usefixtures("unsanitized")  # they need descriptors of their own
def test_no_descriptors_left(product, build_host):
    source = 'int main(void) { launch("a", 1, 1, 0); while (dup(0) >= 0) {} %s }'
    host = build_host(source % GOES_ON)
    gated = product.gated("--", "sh", "-c", f"ulimit -n 64; exec {host}")
    assert_goes_on_but_is_red(gated, "Too many open files")


@pytest.mark.parametrize(
    ("mount_options", "cause"), [("size=256k", "No space left"), ("ro", "Read-only file system")]
)
def test_a_full_or_read_only_disk(product, build_host, mount_options, cause):
    if product.native("unshare", "-rm", "true").status:
        pytest.skip("needs a mount namespace")
    host = build_host(f"int main(void) {{ {GOES_ON} }}")
    script = f"mount -t tmpfs -o {mount_options} disk $LAUNCHTRACE_DIR && exec {host}"
    assert_goes_on_but_is_red(product.gated("--", "unshare", "-rm", "sh", "-c", script), cause)


@pytest.mark.usefixtures("unsanitized")
def test_running_out_of_memory_at_any_point(product, build_host):
    """The host's allocator refuses the tracer from its Nth request on."""
    host = build_host(
        REFUSING_ALLOCATOR
        + """int main(int count, char **words) {
            allowed = atol(words[1]);
            launch("printer", 1, 1, 0); launch("b", 1, 2000, 1); printf("%d", synchronise()); }""",
        "host.c",
        "-rdynamic",
    )
    for allowed in range(0, 5000, 7):
        gated = product.gated("--", host, allowed)
        assert (gated.status, gated.stdout) == (1, "line 0\n0"), (allowed, gated.stderr)
        if "out of memory" not in gated.stderr:
            break
    assert 100 < allowed < 4990


def test_traces_are_private_and_never_follow_a_planted_link(product, app):
    victim = product.scratch / "victim"
    victim.write_text("precious")
    plant = f'ln -s {victim} "$LAUNCHTRACE_DIR/$(uname -n).$$.ltrace"; ln -s {victim} log'
    traced = product.traced("sh", "-c", f"{plant}; exec {app} launch a", log_file="log")
    assert victim.read_text() == "precious"
    (trace,) = [path for path in traced.traces.iterdir() if not path.is_symlink()]
    assert trace.stat().st_mode & 0o777 == 0o600
    assert "it is a symbolic link" in traced.stderr


def test_at_the_limit_findings_totals_and_the_latest_events_survive(product, app):
    early = ["label", "early", "launch", "printer,9,256", "sync", "launch", "big,1,2048", "check"]
    steps = [*early, "deep", 100000, "launch", "faulty", "sync"]
    limited, whole = product.traced(app, *steps, trace_limit="1M"), product.traced(app, *steps)
    assert sum(trace.stat().st_size for trace in limited.traces.iterdir()) <= 1 << 20

    def essence(outcome):
        findings = [
            (f["message"], f["label"], f["notes"], f["launches"][:1] and f["launches"][0]["stack"])
            for f in outcome.findings
        ]
        return findings, [outcome.process[key] for key in ("launches", "syncs", "printf")]

    assert essence(limited) == essence(whole)
    kept = [launch["number"] for launch in limited.events("launch")]
    assert kept[-1000:] == list(range(99004, 100004))
    assert limited.process["dropped_events"] >= 100002 - len(kept) > 80000


def test_a_failure_repeated_a_million_times_is_one_finding(product, app, sanitized):
    count = 50_000 if sanitized else 1_000_000
    traced = product.traced(app, "repeat", count, "big,1,2048", trace_limit="1M")
    assert (traced.finding["count"], traced.process["launches"]) == (count, count)
    assert len(traced.stderr.splitlines()) < 15


@pytest.mark.parametrize("how", ["abort", "segfault", "_exit", "kill"])
def test_a_crash_leaves_every_event(product, app, how):
    traced = product.traced(app, "repeat", 2000, "a", "launch", "spinner,9000", "end", how)
    assert (traced.process["complete"], traced.process["launches"]) == (False, 2001)
    text = product.cli("report", traced.traces).stdout
    assert "incomplete" in text
    assert "#2001 spinner" in text


def test_a_new_shape_at_an_old_site_is_logged_before_a_crash(product, app):
    steps = ["launch", "a,1"] * 3 + ["launch", "a,777", "end", "kill"]
    assert "777" in product.traced(app, *steps).stderr.splitlines()[-1]


def test_sigkill_at_random_moments_loses_no_launch(product, app):
    moments = random.Random(1)
    for trial in range(100):
        traces, counter = product.new_folder(), product.scratch / "returned"
        variables = product.preloading(traces, trace_limit="1M" if trial % 4 == 0 else "1G")
        with (
            counter.open("wb") as out,
            product.start(app, "count-forever", env=variables, stdout=out) as run,
        ):
            while not counter.stat().st_size:
                time.sleep(0.001)
            time.sleep(moments.uniform(0, 0.06))
            run.send_signal(signal.SIGKILL)
        (returned,) = struct.unpack("Q", counter.read_bytes())
        assert product.cli("report", traces).status == 0
        (process,) = product.report_json(traces)["processes"]
        assert process["launches"] - returned in (0, 1)


RECORDED = (ROOT / "tests/recordings/shared_opt_in_refused/1.ltrace").read_bytes


@pytest.mark.parametrize(
    ("damage", "message", "kinds"),
    [
        (lambda _: b"", "is empty", []),
        (lambda _: b"just some text\n", "is not a launchtrace trace", []),
        (lambda data: data[:11], "cut short inside its header", []),
        (lambda data: data[:12] + bytes(4), "holds no events", []),
        (lambda data: data[:-16], "is cut short at byte", ["api-error", "launch-rejected"]),
        (lambda data: data[:8] + b"\x09" + data[9:], "format version 9", []),
        (lambda data: data[:-5], "is cut short at byte", ["api-error", "launch-rejected"]),
        (lambda data: data[:-16] + b"\xee" * 16, "at byte", ["api-error", "launch-rejected"]),
        (
            lambda data: data[:-16] + bytes(8) + data[-8:],
            "is damaged at byte",
            ["api-error", "launch-rejected"],
        ),
    ],
)
def test_a_damaged_trace_is_named_and_the_rest_is_reported(product, damage, message, kinds):
    folder = product.new_folder()
    (folder / "bad.ltrace").write_bytes(damage(RECORDED()))
    (folder / "good.ltrace").symlink_to(ROOT / "tests/recordings/trap/1.ltrace")
    outcome = product.cli("report", "--format", "json", folder)
    assert outcome.status == 2
    assert f"{folder}/bad.ltrace" in outcome.stderr
    assert message in outcome.stderr
    found = [finding["kind"] for finding in product.report_json(folder)["findings"]]
    assert sorted(found) == sorted([*kinds, "kernel-fault", "not-traced"])


def test_a_pipe_among_the_traces_does_not_block(product):
    os.mkfifo(product.scratch / "pipe.ltrace")
    assert product.cli("report", product.scratch, timeout=10).status == 2
