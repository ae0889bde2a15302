"""These tests drive the real tracer and command, with tests/standin in the place of CUDA."""

import re
import subprocess

import pytest
from support.product import ROOT


@pytest.fixture
def sanitized(request):
    return request.config.getoption("--sanitized")


@pytest.fixture
def unsanitized(sanitized):
    if sanitized:
        pytest.skip("a sanitized tracer cannot be used here")


@pytest.fixture
def standin(product):
    folder = product.build / "tests/standin"
    product.variables["LD_LIBRARY_PATH"] = folder
    # A sanitizer's report must not pass for a finding's exit status.
    for name in ("ASAN", "UBSAN", "TSAN"):
        product.variables[f"{name}_OPTIONS"] = "exitcode=99:halt_on_error=1:atexit_sleep_ms=0"
    product.variables["ASAN_OPTIONS"] += ":intercept_tls_get_addr=0"
    return folder


@pytest.fixture
def app(standin):
    return standin / "app"


@pytest.fixture
def build_host(product, standin, sanitized):
    """Compiles a program or library that uses the stand-in."""

    def build(source, name="host.c", *flags):
        path = product.scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        headers = ["dlfcn", "errno", "fcntl", "pthread", "signal", "spawn", "stdio", "stdlib"]
        headers += ["string", "unistd", "sys/resource", "sys/syscall", "sys/wait", "standin"]
        prelude = path.with_name("prelude.h")
        includes = "".join(f"#include <{header}.h>\n" for header in headers)
        prelude.write_text(f'extern "C" {{\n{includes}}}' if path.suffix == ".cpp" else includes)
        path.write_text(source)
        output = path.with_suffix("")
        command = [
            "c++" if path.suffix == ".cpp" else "cc",
            "-g",
            "-O1",
            "-D_GNU_SOURCE",
            "-pthread",
        ]
        command += ["-I", ROOT / "tests/standin", "-include", prelude, path, "-o", output, *flags]
        command += ["-L", standin, f"-Wl,-rpath-link,{standin}", "-lcudart-standin", "-ldl"]
        subprocess.run(command + [f"-fsanitize={sanitized}"] * bool(sanitized), check=True)
        return output

    return build


@pytest.fixture
def build_with_ranges(product, build_host):
    cache = (product.build / "CMakeCache.txt").read_text()
    headers = re.search(r"NVTX_INCLUDE:PATH=(.*)", cache)[1]
    return lambda source, name="host.c", *flags: build_host(
        "#include <nvtx3/nvToolsExt.h>\n" + source, name, f"-I{headers}", *flags
    )
