"""launchtrace.enable(), in scripts and in a real Jupyter kernel."""

import ast
import shutil

import pytest
from support.notebooks import run_cells

LOAD = "%load_ext launchtrace"
CUDA = "import ctypes, launchtrace; cuda = ctypes.CDLL('libcudart-standin.so')"
REFUSED = "_ = cuda.launch(b'big', 1, 4096, 0)"


@pytest.fixture
def python(product, environment, standin):
    product.variables["PATH"] = f"{environment}/bin:{standin}:/usr/bin:/bin"
    return environment / "bin/python"


def counts(outputs, text):
    return [output.count(text) for output in outputs]


def test_a_finding_appears_under_the_cell_that_caused_it(product, python):
    launches = "x = 1\n_ = cuda.launch(b'faulty', 1, 1, 0)"
    outputs = run_cells(product, python, [LOAD, CUDA, launches, "cuda.synchronise()"])
    assert outputs[:2] + outputs[3:] == ["", "", "700"]
    assert outputs[2].count("error[kernel-fault]") == 1
    assert "cell 3, line 2: _ = cuda.launch(b'faulty', 1, 1, 0)\n" in outputs[2]
    assert "restart the kernel" in outputs[2]


def test_a_cell_that_is_run_again_shows_its_finding_again(product, python):
    cells = [LOAD, CUDA, REFUSED, "pass", REFUSED, "launchtrace.label('other')", REFUSED]
    outputs = run_cells(product, python, cells)
    assert counts(outputs, "error[launch-rejected]") == [0, 0, 1, 0, 1, 0, 1]


@pytest.mark.parametrize("magic", ["", "%%time\n", "%%capture kept\n"])
def test_printf_appears_without_a_sync(product, python, magic):
    cell = magic + "_ = cuda.launch(b'printer', 1, 3, 0)"
    later = "kept.show()" if "capture" in magic else "pass"
    outputs = run_cells(product, python, [f"{CUDA}; launchtrace.enable()", cell, later])
    assert counts(outputs, "line ") == ([0, 0, 3] if "capture" in magic else [0, 3, 0])


def test_a_hang_is_shown_while_the_cell_still_runs(product, python):
    cell = "cuda.launch(b'spinner', 3000, 1, 0); cuda.synchronise(); print('ended')"
    enable = f"{CUDA}; launchtrace.enable(hang_timeout_s=0.3)"
    output = run_cells(product, python, [enable, cell])[1]
    assert output.index("[kernel-hang]") < output.index("ended")


def test_programs_that_cells_start_are_traced(product, python):
    cells = [
        LOAD,
        "!app launch faulty",
        "import subprocess; _ = subprocess.run(['app', 'launch', 'faulty'], capture_output=True)",
        "!launchtrace run app launch faulty",
        "%%bash\napp launch faulty",
        "!echo plain",
    ]
    outputs = run_cells(product, python, cells)
    assert counts(outputs, "accessed an illegal address") == [0, 1, 1, 1, 1, 0]
    assert outputs[-1].strip() == "plain"


def test_after_cuda_has_started_it_says_how_to_restart(product, python):
    cells = [CUDA, "cuda.synchronise()", LOAD, "launchtrace.enable()", "!env"]
    outputs = run_cells(product, python, cells)
    assert counts(outputs, "restart the kernel") == [0, 0, 1, 1, 0]
    assert "LD_PRELOAD" not in outputs[-1]


SCRIPT = f"""{CUDA}
launchtrace.label("ignored"); launchtrace.wait()
launchtrace.enable(check="memory", sync_each_launch=False)
launchtrace.label("a\\nb")
for _ in range(3): {REFUSED}
cuda.last_error()
launchtrace.label(None)
cuda.launch(b'faulty', 1, 1, 0)
launchtrace.wait()
import os; print(os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"])
print([(f.kind, f.severity, f.label, f.line, f.count, f.is_fault, f.message in str(f))
       for f in launchtrace.findings()])
"""


def test_findings_are_objects(product, python):
    (product.scratch / "script.py").write_text(SCRIPT)
    pool, findings = product.native(python, "script.py").stdout.splitlines()
    assert pool == "1"
    assert ast.literal_eval(findings) == [
        ("launch-rejected", "error", "a\\x0ab", 5, 3, False, True),
        ("kernel-fault", "error", None, 8, 1, True, True),
    ]


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("findings()", "CannotTrace: this process is not traced"),
        ("enable(output='a')", "CannotTrace: output is not one of the options: log, log_file"),
        ("enable(markers='some')", "launches, all, off"),
        ("enable(); enable(check='all')", "already running, so it ignores LAUNCHTRACE_CHECK"),
    ],
)
def test_mistakes_are_named(product, python, code, complaint):
    assert complaint in product.native(python, "-c", f"from launchtrace import *; {code}").stderr


def test_a_package_in_a_folder_with_a_space(product, python, environment):
    (package,) = environment.glob("lib/python3*/site-packages/launchtrace")
    shutil.copytree(package, product.scratch / "my notebooks/launchtrace")
    code = "import launchtrace, os; launchtrace.enable(); os.system('app launch faulty')"
    log = product.native(python, "-c", code, cwd=product.scratch / "my notebooks").stderr
    assert ("1 error" in log, "LD_PRELOAD" in log) == (True, False)
