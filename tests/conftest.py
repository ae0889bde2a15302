from pathlib import Path

import pytest
from support.emulation import CANNOT_BE_EMULATED
from support.product import ROOT, Product

pytest.register_assert_rewrite("support.scenes", "support.checks")


def pytest_addoption(parser):
    parser.addoption("--build-dir", default=ROOT / "build", help="where the test programs are")
    parser.addoption("--prefix", help="an installed or unpacked launchtrace to test instead")
    parser.addoption("--emulator", help="a static qemu, if the build is for Arm")
    parser.addoption("--portable", help="the architecture of the packages in dist/ to test")
    parser.addoption("--sanitized", default="", help="the sanitizers that the build has")
    parser.addoption("--cupti", help="the CUPTI library for the tracer to use")
    parser.addoption("--guest-cupti", help="a CUPTI of CUDA 13.5 or later, for a profiler to use")
    parser.addoption("--record", help="store the samples' traces in this folder")
    parser.addoption("--seeds", type=int, default=140, help="how many random programs to run")


def pytest_generate_tests(metafunc):
    if "program_seed" in metafunc.fixturenames:
        metafunc.parametrize("program_seed", range(metafunc.config.getoption("--seeds")))
    if "ring_seed" in metafunc.fixturenames:
        metafunc.parametrize("ring_seed", range(metafunc.config.getoption("--seeds") // 5))


@pytest.fixture
def product(request, tmp_path):
    build = Path(request.config.getoption("--build-dir")).resolve()
    prefix = Path(request.config.getoption("--prefix") or build).resolve()
    cupti = request.config.getoption("--cupti")
    variables = {"LAUNCHTRACE_CUPTI": cupti} if cupti else {}
    emulator = request.config.getoption("--emulator")
    if emulator and request.node.originalname in CANNOT_BE_EMULATED:
        pytest.skip(CANNOT_BE_EMULATED[request.node.originalname])
    return Product(build, prefix, tmp_path, variables, emulator)
