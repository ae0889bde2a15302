import functools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ASK_DRIVER = """
import ctypes
cuda, value = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
assert cuda.cuInit(0) == 0
for attribute in (75, 76, 88):
    assert cuda.cuDeviceGetAttribute(ctypes.byref(value), attribute, 0) == 0
    print(value.value)
"""


@functools.cache
def find_gpu():
    asked = subprocess.run([sys.executable, "-c", ASK_DRIVER], capture_output=True, check=False)
    if asked.returncode:
        return None
    major, minor, pageable = map(int, asked.stdout.split())
    return {"architecture": 10 * major + minor, "pageable memory access": bool(pageable)}


@pytest.fixture(autouse=True)
def gpu():
    return find_gpu() or pytest.skip("needs a GPU")


@pytest.fixture
def scenarios(product, gpu):
    if gpu["architecture"] < 90:
        pytest.skip("needs sm_90")
    return product.build / "tests/gpu/programs/scenarios"


@pytest.fixture
def keep_recording(request):
    def keep(name, outcome):
        if folder := request.config.getoption("--record"):
            recording = Path(folder).resolve() / name
            shutil.rmtree(recording, ignore_errors=True)
            recording.mkdir(parents=True)
            for number, trace in enumerate(sorted(outcome.traces.iterdir()), 1):
                (recording / f"{number}.ltrace").write_bytes(trace.read_bytes())
            (recording / "live.log").write_text(outcome.stderr)

    return keep
