"""A run that had an error, or was not followed, never passes. One that had neither does."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

AS_NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
ONLY_PRELOAD = "env -i LD_LIBRARY_PATH=$LD_LIBRARY_PATH LD_PRELOAD=$LD_PRELOAD"

ROUTES = {
    "its own folder": "LAUNCHTRACE_DIR=mine STEPS",
    "no folder": "env -u LAUNCHTRACE_DIR STEPS",
    "only LD_PRELOAD": f"{ONLY_PRELOAD} STEPS",
    "only LD_PRELOAD, as an orphan": f"({ONLY_PRELOAD} sh -c 'sleep 0.2; STEPS' &)",
    "a cleaned folder": "STEPS; rm -rf traces",
    "a trace at its limit, deleted": "LAUNCHTRACE_TRACE_LIMIT=1M STEPS; rm -rf traces",
    "an inner gate": "COMMAND run --dir inner -- STEPS",
}


def gate(product, app, route, kernel, **details):
    many = "deep 40000" if "TRACE_LIMIT" in route else ""
    script = route.replace("STEPS", f"{app} {many} launch {kernel} sync")
    script = script.replace("COMMAND", str(product.command)) + f"; {app} launch a sync"
    return product.cli("run", "--dir", "traces", "--", "sh", "-c", script, **details)


@pytest.mark.usefixtures("unsanitized")
@pytest.mark.parametrize("route", ROUTES)
def test_a_process_is_judged_wherever_its_trace_goes(product, app, route):
    failing, passing = (gate(product, app, ROUTES[route], kernel) for kernel in ("faulty", "a"))
    assert (failing.status, passing.status) == (1, 0), failing.stderr + passing.stderr
    assert "not-traced" not in failing.stderr
    assert "2 processes" in failing.stderr


@pytest.mark.skipif(os.geteuid() or not shutil.which("setpriv"), reason="needs root and setpriv")
@pytest.mark.usefixtures("unsanitized")
def test_a_process_of_another_user(product, standin):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        public = Path(name)
        public.chmod(0o755)
        for source, folder in ((product.prefix / "bin", "bin"), (product.prefix / "lib", "lib")):
            shutil.copytree(source, public / folder, symlinks=True)
        shutil.copytree(standin, public / "cuda", ignore=shutil.ignore_patterns("CMakeFiles"))
        product.prefix, product.variables["LD_LIBRARY_PATH"] = public, public / "cuda"
        runs = [
            gate(product, public / "cuda/app", f"{AS_NOBODY} STEPS", k) for k in ("faulty", "a")
        ]
    assert [run.status for run in runs] == [1, 0], runs[1].stderr
    assert "error[kernel-fault]" in runs[0].stderr


def test_a_process_that_cannot_reach_the_gate_s_socket(product, app):
    if product.native("sh", "-c", "unshare -rn true").status:
        pytest.skip("needs a network namespace")
    route = "LAUNCHTRACE_DIR=mine unshare -rn STEPS"
    assert [gate(product, app, route, kernel).status for kernel in ("faulty", "a")] == [1, 0]


def test_a_clean_trace_that_takes_a_failing_one_s_name(product, app, build_host):
    host = build_host("""int main(int count, char **words) {
        launch("faulty", 1, 1, 0); synchronise();
        return system("rm traces/*") || execv(words[1], words + 1); }""")
    assert product.cli("run", "--dir", "traces", host, app, "launch", "a").status == 1


@pytest.mark.usefixtures("unsanitized")
def test_the_run_s_options_reach_a_process_without_them(product, app):
    script = f"{ONLY_PRELOAD} {app} launch spinner,900 sync"
    gated = product.gated("--hang-timeout-s", 0.2, "--", "sh", "-c", script)
    assert (gated.status, gated.kinds) == (1, ["kernel-hang"])


def test_a_tracer_that_cannot_be_loaded(product, app):
    lonely = shutil.copy(product.preload.resolve(), product.scratch)
    script = f"{app} launch a; env -u CUDA_INJECTION64_PATH LD_PRELOAD={lonely} {app} launch a"
    assert product.cli("run", "--", "sh", "-c", script).status == 1


def test_an_accepted_hang_excuses_no_later_launch(product, app):
    accepted = product.scratch / "hang.supp"
    accepted.write_text("[slow]\nkind: kernel-hang\n")
    steps = ["launch", "spinner,900", "sleep", 500, "launch", "faulty,1,1,3", "end", "_exit"]
    gated = product.cli("run", "--suppressions", accepted, "--hang-timeout-s", 0.2, app, *steps)
    assert gated.status == 1


def test_a_descendant_that_outlives_the_run_without_cuda_is_named(product, app):
    script = f"{app} launch a; sleep 3 >&- 2>&- &"
    gated = product.cli("run", "--exit-wait-s", 0.2, "--", "sh", "-c", script)
    assert gated.status == 0
    assert "has left 1 process running" in gated.stderr
    assert "(sleep)" in gated.stderr


@pytest.mark.parametrize("ending", ["", "usleep(300000); _exit(0);"])
def test_callbacks_that_stop(product, build_host, ending):
    """The handle's own function is found past libtrace.so."""
    host = build_host(f"""int main(void) {{
        launch("a", 1, 1, 0); synchronise();
        void *(*look_up)(void *, const char *) = dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym");
        ((int (*)(void))look_up(dlopen("libcupti.so.13", RTLD_NOW), "cuptiFinalize"))();
        launch("b", 1, 2048, 0); {ending} }}""")
    gated = product.gated(host)
    assert (gated.status, gated.kinds) == (1, ["not-traced"])
    assert "CUPTI has stopped" in gated.stderr


def test_a_callback_that_cannot_be_enabled(product, app):
    gated = product.gated(app, "launch", "a", "end", "_exit", env={"STANDIN": "cupti-refuses"})
    assert gated.status == 1
    assert "CUPTI refuses to tell of cuLaunchKernelEx" in gated.stderr


UNSEEN = """int standin_launch_unseen(const char *);
int main(int count, char **words) { launch("a", 1, 1, 0); synchronise(); CALL(words[1]); }"""


@pytest.mark.parametrize(
    ("kernel", "kind"), [("faulty", "kernel-fault"), ("spinner", "not-traced")]
)
@pytest.mark.parametrize("call", ["future_call", "standin_launch_unseen"])
def test_work_in_a_context_that_looks_idle(product, build_host, standin, call, kernel, kind):
    host = build_host(UNSEEN.replace("CALL", call), "host.c", standin / "libcuda.so.1")
    gated = product.gated("--exit-wait-s", 0.3, host, kernel)
    assert (gated.status, gated.kinds) == (1, [kind])
    suspects = [work["call"] for work in gated.finding["launches"]]
    assert suspects == ["cudaFutureCall"] * (call == "future_call")


def test_an_older_cupti_is_the_last_choice_and_is_said(product, app, standin):
    wheel = product.scratch / "nvidia/cuda_cupti/lib"
    wheel.mkdir(parents=True)
    old = shutil.copy(standin / "old/libcupti.so.12", wheel)
    found = product.traced(app, "launch", "faulty", env={"PYTHONPATH": product.scratch})
    chosen = product.traced(app, "launch", "faulty", cupti=old)
    assert "CUPTI is of CUDA 12" not in found.stderr
    assert "note: CUPTI is of CUDA 12 and the driver of CUDA 13" in chosen.stderr
    assert "older than the driver" in product.cli("doctor", env={"LAUNCHTRACE_CUPTI": old}).stdout
    assert "the culprit may be missing" in chosen.finding["notes"][-1]["message"]


def test_an_assert_is_reported_though_the_process_dies_at_once(product, build_host):
    host = build_host(
        'int main(void) { launch("a", 1, 1, 0); launch("asserts", 1, 1, 0); usleep(30000); abort(); }'
    )
    finding = product.traced(host).finding
    assert (finding["kind"], finding["launches"][0]["kernel"]) == ("kernel-fault", "asserts")
    assert "i < n" in finding["help"]
