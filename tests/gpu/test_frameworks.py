"""PyTorch, Triton, CuPy, Numba and JAX. Each test needs its framework beside pytest."""

import importlib.util
import json
import shutil
import sys
from pathlib import Path

import pytest
from support.product import ROOT, line_of, place

FAILING = ROOT / "tests/gpu/frameworks/failing.py"
HEALTHY = ROOT / "tests/gpu/frameworks/healthy.py"


def case(name, modules, *details):
    missing = [module for module in modules.split() if not importlib.util.find_spec(module)]
    skip = pytest.mark.skipif(bool(missing), reason=f"needs {missing}")
    return pytest.param(name, *details, marks=skip, id=name)


EMBEDDING = ["in step 17; the 18th launch", "at::_ops::embedding::call", "modules/sparse.py"]
UNMASKED = ["wrote past the end of a buffer of 4,000 bytes", "# the tensor\n"]
POOL_SWITCH = "PYTORCH_NO_CUDA_MEMORY_CACHING"
BACKWARD = ["in step 2", "GatherBackward0", "set_detect_anomaly"]


@pytest.mark.parametrize(
    ("name", "kind", "options", "texts"),
    [
        case("embedding", "torch", "kernel-fault", {}, EMBEDDING),
        case("triton_store", "torch triton", "kernel-fault", {}, ["  note: the "]),
        case("triton_unmasked", "torch triton", "out-of-bounds", {"check": "memory"}, UNMASKED),
        case("triton_misaligned", "torch triton", "kernel-fault", {}, ["# the misaligned store"]),
        case("compiled", "torch triton", "kernel-fault", {}, ["torchinductor_"]),
        case("cupy_grid", "cupy", "launch-rejected", {}, []),
        case("numba_print", "numba cupy", "printf-unflushed", {"exit_wait_s": 60}, []),
        case("graph_replay", "torch", "kernel-fault", {"markers": "all"}, []),
        case("decode_loop", "torch", "kernel-fault", {"markers": "all"}, []),
        case("backward", "torch", "kernel-fault", {}, BACKWARD),
    ],
)
def test_the_python_line_is_named(product, name, kind, options, texts):
    traced = product.traced(sys.executable, FAILING, name, log="findings", **options)
    print(traced.stderr)
    assert traced.kinds == [kind]
    (launch,) = traced.finding["launches"]
    line = line_of(FAILING, f"# {name}'s line")
    own = [(Path(f["file"]).name, f["line"]) for f in launch["stack"] if f["own"]]
    # The compiler's frame for the lambda lies inside the call.
    assert own[name == "compiled"] == (FAILING.name, line)
    assert [text for text in texts if text not in traced.stderr] == []
    assert f"{FAILING.name}:{line}\n" in traced.stderr
    assert "<string>" not in traced.stderr


@pytest.mark.parametrize("name", [case("decode_loop", "torch")])
def test_an_assert_finds_its_node_without_markers(product, name):
    traced = product.traced(sys.executable, FAILING, name, log="findings")
    print(traced.stderr)
    places = {place(node["stack"]) for node in traced.finding["launches"]}
    assert places == {(FAILING.name, line_of(FAILING, f"# {name}'s line"))}


@pytest.mark.parametrize(
    "name",
    [
        case("training", "torch torchvision"),
        case("two_streams", "torch"),
        case("captured", "torch"),
        case("reduce_overhead", "torch triton"),
        case("max_autotune", "torch triton"),
        case("distributed", "torch"),
        case("jax_grad", "jax"),
        case("cupy_then_torch", "cupy torch"),
        case("numba_grid", "numba"),
    ],
)
def test_no_false_alarm_and_the_same_results(product, name):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2]
    command = [sys.executable, *(torchrun if name == "distributed" else []), HEALTHY, name]
    # With an empty cache, the traced run is the one that compiles and autotunes.
    product.variables["TORCHINDUCTOR_CACHE_DIR"] = product.new_folder()
    gated = product.gated("--fail-on", "warning", "--", *command)
    assert (gated.status, gated.findings) == (0, []), gated.stderr
    native = product.native(*command)
    assert sorted(gated.stdout.split()) == sorted(native.stdout.split())
    pool = {POOL_SWITCH: 0} if name in ("reduce_overhead", "max_autotune") else {}
    checked = product.gated("--check", "all", "--fail-on", "warning", "--", *command, env=pool)
    print(checked.stderr)
    assert (checked.status, checked.findings) == (0, [])
    assert sorted(checked.stdout.split()) == sorted(native.stdout.split())


@pytest.mark.parametrize("name", [case("reduce_overhead", "torch triton")])
def test_compiled_graphs_without_the_pool_get_the_way_out(product, name):
    checked = product.gated("--check", "memory", "--", sys.executable, HEALTHY, name)
    assert checked.findings == []
    assert checked.status == 0 or f"{POOL_SWITCH}=0 avoids both" in checked.stderr


def launches_by_step(traced):
    steps, counting = [], False
    for event in traced.events("label", "launch"):
        if event["event"] == "label":
            counting = event["text"] == "step"
            steps += [0] * counting
        elif counting:
            steps[-1] += 1
    return steps


@pytest.mark.parametrize("teardown", [case("0", "torch"), case("1", "torch")])
def test_the_profiler_and_the_tracer_see_the_same_kernels(product, teardown):
    product.variables["TEARDOWN_CUPTI"] = teardown
    traced = product.traced(sys.executable, HEALTHY, "profiled")
    assert (traced.status, traced.findings) == (0, []), traced.stderr
    first, second = map(json.loads, traced.stdout.splitlines())
    native = product.native(sys.executable, HEALTHY, "profiled")
    assert first == second == json.loads(native.stdout.splitlines()[0])
    assert launches_by_step(traced) == [len(first)] * 5


@pytest.mark.parametrize("name", [case("proton", "torch triton"), case("jax_profiler", "jax")])
def test_a_profiler_that_looks_cupti_up_sees_what_it_does_untraced(product, name):
    traced = product.traced(sys.executable, HEALTHY, name)
    assert (traced.status, traced.findings) == (0, []), traced.stderr
    kernels = json.loads(traced.stdout)
    print(kernels)
    assert kernels == json.loads(product.native(sys.executable, HEALTHY, name).stdout)
    assert kernels
    assert launches_by_step(traced) == [len(kernels)] * 3


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("name", [case("cupy_fault", "cupy")])
def test_locate_in_a_cupy_kernel(product, name):
    output = product.scratch / "report.json"
    words = ["--locate", "--format", "json", "--output", output]
    gated = product.gated(*words, "--", sys.executable, FAILING, name)
    print(gated.stderr)
    note = json.loads(output.read_text())["findings"][0]["notes"][-1]
    assert "by thread (" in note["message"]
    assert note["stack"][0]["line"] == 2


@pytest.mark.parametrize("module", [case("torch", "torch"), case("jax", "jax")])
def test_importing_a_framework_prints_nothing(product, module):
    traced = product.traced(sys.executable, "-c", f"import {module}")
    assert (traced.status, "launchtrace" in traced.stderr) == (0, False)


@pytest.mark.parametrize("name", [case("numba_grid", "numba")])
def test_the_simulator_explains_why_nothing_was_launched(product, name):
    traced = product.traced(sys.executable, HEALTHY, name, env={"NUMBA_ENABLE_CUDASIM": 1})
    assert "NUMBA_ENABLE_CUDASIM is set" in traced.stderr
