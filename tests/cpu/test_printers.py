"""A finding about device printf lists the launch that printed, whenever the driver prints."""

import pytest

pytestmark = pytest.mark.usefixtures("standin")

PROGRAM = """
static void *drain(void *unused) { usleep(40000); synchronise(); return 0; }
static void *launch_late(void *unused) { for (;;) launch("late_plain", 1, 1, 1); }
int main(int count, char **words) { pthread_t other; load(words[1]); %s; }
"""


@pytest.fixture(params=["printf-arguments", "printf-overflow"])
def kernels_named(request, product, build_host):
    """Runs a main function in which a launch of the shape SHAPE causes the finding."""
    kind = request.param
    switch, shape, count = (
        ("long-printf", "1,3", 3) if kind == "printf-arguments" else ("", "9,256", 1)
    )

    def run(body, also=(), **options):
        host = build_host(PROGRAM % body, "host.c", f"-DSHAPE={shape}")
        cubin = product.build / "tests/programs/traits.cubin"
        traced = product.traced(host, cubin, env={"STANDIN": f"slow-return {switch}"}, **options)
        finding = [found for found in traced.findings if found["kind"] == kind][-1]
        assert finding["count"] >= count
        assert set(traced.kinds) == {kind, *also}
        kernels = {launch["kernel"] for launch in finding["launches"]}
        live = traced.stderr.rpartition(f"warning[{kind}]")[2].partition("help:")[0]
        assert all(f": {kernel} <<<" in live for kernel in kernels)
        return kernels

    return run


def test_a_printer_that_a_sync_has_covered_is_cleared(kernels_named):
    body = """launch("printer", 1, 1, 0); synchronise();
        launch("late_printer", SHAPE, 0); launch("plain", 1, 1, 0); synchronise()"""
    assert kernels_named(body) == {"late_printer"}


@pytest.mark.parametrize("earlier", ["plain", "printer"])
def test_output_that_beats_its_launch_s_return(kernels_named, earlier):
    body = f"""launch("{earlier}", 1, 1, 0); pthread_create(&other, 0, drain, 0);
        launch("late_printer", SHAPE, 0); pthread_join(other, 0); synchronise()"""
    assert kernels_named(body) - {"printer"} == {"late_printer"}


def test_a_sync_that_ends_during_another_thread_s_drain(kernels_named):
    body = """launch("printer", SHAPE, 0); flockfile(stdout); pthread_create(&other, 0, drain, 0);
        usleep(500000); synchronise(); funlockfile(stdout); pthread_join(other, 0)"""
    assert kernels_named(body) == {"printer"}


@pytest.mark.parametrize("ending", ["exit(0)", "usleep(1000000); raise(SIGKILL)"])
def test_other_threads_launches_hide_no_finding(kernels_named, ending):
    """One of the two threads is always inside a launch. The spinner is in flight at the end."""
    body = f"""launch("printer", SHAPE, 0);
        for (int i = 0; i < 2; i++) {{ pthread_create(&other, 0, launch_late, 0); usleep(40000); }}
        synchronise(); launch("spinner", 60000, 1, 2); {ending}"""
    assert kernels_named(body, also=["not-traced"], exit_wait_s=0) == {"printer"}
