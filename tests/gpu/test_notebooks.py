"""Cells in a real Jupyter kernel, and pytest's plugin, with the package from the wheel."""

import importlib.util
import shutil
import sys

import pytest
from support.notebooks import run_cells
from support.product import ROOT

LOAD = "%load_ext launchtrace"


def needs(modules):
    missing = [name for name in modules.split() if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


@pytest.fixture(autouse=True)
def package(product):
    """The product under test, laid out as the wheel has it."""
    shutil.copytree(ROOT / "python/launchtrace", product.scratch / "launchtrace")
    (product.scratch / "launchtrace/native").symlink_to(product.prefix)


@pytest.fixture
def run(product):
    def run(*cells):
        outputs = run_cells(product, sys.executable, cells)
        print(*outputs, sep="\n---\n")
        return outputs

    return run


def findings_in(outputs):
    return [output.count("launchtrace: error[") for output in outputs]


CUPY = """import cupy
code = r'''extern "C" __global__ void scatter(float *cells, long stride) {
    if (stride == 1) printf("thread %d\\n", threadIdx.x);
    cells[threadIdx.x * stride] = 1; }'''
scatter, cells = cupy.RawKernel(code, "scatter"), cupy.zeros(64, "float32")"""


@needs("nbclient ipykernel cupy")
def test_cupy_cells(run):
    prints, faults = (f"scatter((1,), (3,), (cells, {stride}))" for stride in (1, 1 << 36))
    outputs = run(LOAD, CUPY, prints, faults, "cells.get()")
    assert outputs[:3] == ["", "", "thread 0\nthread 1\nthread 2\n"]
    assert findings_in(outputs) == [0, 0, 0, 1, 0]
    assert "`scatter`" in outputs[3]
    assert f"cell 4, line 1: {faults}" in outputs[3]


@needs("nbclient ipykernel torch")
def test_pytorch_cells(run):
    outputs = run(
        "import launchtrace, torch; launchtrace.enable(); table = torch.nn.Embedding(10, 4).cuda()",
        "indexes = torch.tensor([1, 12]).cuda()\nrows = table(indexes)\nrows = rows * 2",
        "[finding.kind for finding in launchtrace.findings()]",
    )
    assert findings_in(outputs) == [0, 1, 0]
    assert "cell 2, line 2: rows = table(indexes)" in outputs[1]
    assert outputs[2] == "['kernel-fault']"


@needs("nbclient ipykernel")
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_cell_that_compiles_and_runs(run):
    source = (
        "__global__ void fill(int *cells) { *cells = 1; }\nint main() { fill<<<1, 2048>>>(0); }"
    )
    outputs = run(
        LOAD,
        f"%%writefile fill.cu\n{source}",
        "!nvcc -g -arch=native fill.cu -o fill && ./fill",
        "1",
    )
    assert findings_in(outputs) == [0, 0, 1, 0]
    assert ("launch-rejected" in outputs[2], "fill.cu:2" in outputs[2]) == (True, True)


@needs("nbclient ipykernel")
def test_cuda_that_has_started_is_noticed(run):
    outputs = run("import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)", LOAD)
    assert "CUDA has already started" in outputs[1]


@needs("cupy xdist")
@pytest.mark.parametrize(
    ("workers", "summary"), [(0, "1 failed, 1 skipped"), (1, "1 failed, 1 passed")]
)
def test_pytest_after_a_fault(product, workers, summary):
    tests = """
def test_guilty(): scatter((1,), (3,), (cells, 1 << 36))
def test_innocent(): assert cells.get().sum() == 0
"""
    (product.scratch / "test_user.py").write_text(CUPY + tests)
    words = [
        "-p",
        "launchtrace.pytest_plugin",
        "-p",
        "xdist.plugin",
        "--launchtrace",
        "-n",
        workers,
    ]
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    output = product.native(sys.executable, "-m", "pytest", *words, env=variables).stdout
    assert (summary in output, "error[kernel-fault]" in output) == (True, True), output
