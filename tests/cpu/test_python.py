"""Python frames, against real interpreters. ctypes releases the GIL around each call."""

import json
import shutil
import subprocess
import sys

import pytest
from support.product import ROOT

pytestmark = pytest.mark.usefixtures("standin", "unsanitized")

PRELUDE = """import ctypes, json, sys, threading
cuda = ctypes.CDLL("libcudart-standin.so")
def here(frame):
    return [[frame.f_code.co_filename, frame.f_lineno], *here(frame.f_back)] if frame else []
def launch(kernel=b"a", block=1):
    print(json.dumps(here(sys._getframe()))); return cuda.launch(kernel, 1, block, 0)
"""

VARIED = """
def recursive(depth):
    return recursive(depth - 1) if depth else launch()
def generator():
    yield launch()
    yield sorted([1], key=lambda _: launch())
class Größe:
    @property
    def value(self):
        return [
            launch()
            for _ in range(2)
        ]
for _ in range(60):
    recursive(5)
    list(generator())
    Größe().value
for number in range(200):  # each code object is freed, and the next takes its address
    exec(compile("\\n" * 300 + "launch()", f"/生成/{number}.py", "exec"))
thread = threading.Thread(target=launch)
thread.start()
thread.join()
"""


def interpreter(minor):
    for path in (ROOT / f".deps/python3.{minor}/bin/python", shutil.which(f"python3.{minor}")):
        try:
            ask = [path or "false", "-c", "import ctypes, sys; print(sys.executable)"]
            return subprocess.check_output(ask, text=True, stderr=subprocess.DEVNULL).strip()
        except (OSError, subprocess.CalledProcessError):
            continue
    return pytest.skip(f"needs Python 3.{minor}; `tools/setup ci` installs it")


def write(product, name, source):
    path = product.scratch / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)
    return path


def python_frames(stack):
    return [[frame["file"], frame["line"]] for frame in stack if frame["module"] is None]


@pytest.mark.parametrize("minor", range(10, 15))
def test_frames_are_those_that_python_itself_reports(product, minor):
    traced = product.traced(interpreter(minor), write(product, "script.py", PRELUDE + VARIED))
    expected = [json.loads(line) for line in traced.stdout.splitlines()]
    launches = traced.events("launch")
    assert len(expected) == 501
    assert [python_frames(launch["stack"]) for launch in launches] == expected

    # sorted is native, and has its place between the lambda and the generator.
    names = [(frame["function"] or "", frame["module"]) for frame in launches[2]["stack"]]
    places = [
        i
        for i, (name, module) in enumerate(names)
        if (not module and "generator" in name) or "lambda" in name
    ]
    assert places[1] - places[0] > 1
    assert names[0][1] is not None


@pytest.mark.parametrize("minor", range(10, 15))
def test_a_launch_from_autograd_shows_the_line_that_waits(product, build_host, minor):
    engine = build_host(
        """static void *work(void *unused) {
            pthread_setname_np(pthread_self(), "pt_autograd_0");
            for (int i = 0; i < 3; i++) launch("gradient", 1, 1, 0);
            return NULL;
        }
        void run(void) { pthread_t t; pthread_create(&t, NULL, work, NULL); pthread_join(t, NULL); }""",
        "engine.c",
        "-shared",
        "-fPIC",
    )
    source = f"import ctypes\ndef backward():\n    ctypes.CDLL('{engine}').run()\n"
    write(product, "site-packages/torch/autograd/graph.py", source)
    script = (
        PRELUDE + "from torch.autograd.graph import backward\nlaunch()\nbackward()\nbackward()\n"
    )
    variables = {"PYTHONPATH": product.scratch / "site-packages"}
    traced = product.traced(interpreter(minor), write(product, "train.py", script), env=variables)
    lines = [python_frames(launch["stack"])[-1][1] for launch in traced.events("launch")]
    assert lines == [8, 9, 9, 9, 10, 10, 10]


def test_an_unsupported_interpreter_gives_native_frames_and_one_note(product):
    script = write(product, "script.py", PRELUDE + "launch(); launch(b'faulty')")
    traced = product.traced(interpreter(9), script)
    assert python_frames(traced.finding["launches"][0]["stack"]) == []
    assert traced.stderr.count("Python 3.9") == 1


def test_a_finding_leads_with_the_user_s_frames(product):
    write(product, "site-packages/framework.py", PRELUDE)
    script = write(product, "mine.py", "import framework\nframework.launch(b'faulty')")
    variables = {"PYTHONPATH": product.scratch / "site-packages"}
    traced = product.traced(sys.executable, script, env=variables, log="findings")
    assert traced.stderr.splitlines()[2].split() == ["<module>", "mine.py:2"]
    assert "framework.py" not in traced.stderr
    assert "framework.py:6" in product.cli("report", "--frames", "all", traced.traces).stdout


@pytest.mark.parametrize(("builtin", "status"), [("on", 0), ("off", 1)])
def test_an_autotuner_s_trial_launch_is_accepted(product, builtin, status):
    source = PRELUDE + "def _bench():\n    launch(block=4096)\n_bench()\n"
    script = write(product, "triton/runtime/autotuner.py", source)
    assert (
        product.cli("run", f"--builtin-suppressions={builtin}", sys.executable, script).status
        == status
    )


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_pool_workers_are_clean_once_their_launches_have_finished(product, method):
    source = f"""import multiprocessing
def work(_):
    launch(); cuda.synchronise()
if __name__ == "__main__":
    with multiprocessing.get_context("{method}").Pool(2) as pool:
        pool.map(work, range(6))
"""
    gated = product.gated(sys.executable, write(product, "pool.py", PRELUDE + source))
    assert (gated.status, "6 launches" in gated.stderr) == (0, True), gated.stderr


def test_a_wheel_s_cupti_comes_before_the_toolkit_s(product, standin):
    packages = product.scratch / "site-packages"
    (packages / "nvidia/cu13/lib").mkdir(parents=True)
    shutil.copy(standin / "libcupti.so.13", packages / "nvidia/cu13/lib")
    shutil.copy(standin / "libcudart-standin.so", packages / "extension.so")
    source = f"import ctypes; ctypes.CDLL('{packages}/extension.so').synchronise()\n"
    source += "print(*{line.split()[-1] for line in open('/proc/self/maps') if 'cupti.so' in line})"
    assert (
        product.traced(sys.executable, "-c", source).stdout
        == f"{packages}/nvidia/cu13/lib/libcupti.so.13\n"
    )
