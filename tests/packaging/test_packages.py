"""The installation, the tarball and the wheel each work outside the checkout."""

import re
import shutil
import subprocess
import sys
import tarfile

import pytest
from support.product import ROOT

USER_PROJECT = """cmake_minimum_required(VERSION 3.22)
project(user C)
find_package(launchtrace 0.1 REQUIRED)
enable_testing()
add_executable(app {standin}/app.c)
target_link_libraries(app launchtrace::header {built}/libcudart-standin.so pthread)
launchtrace_add_test(NAME healthy COMMAND app launch "a kernel")
launchtrace_add_test(NAME faulty COMMAND app launch faulty)
launchtrace_add_test(NAME idle COMMAND true OPTIONS --allow-no-launches)
"""

USER_TESTS = """import ctypes, pytest
cuda = ctypes.CDLL("libcudart-standin.so")
def test_healthy():
    cuda.launch(b"good", 1, 1, 0)
def test_refused():
    cuda.launch(b"big", 1, 4096, 0)
def test_launches():
    cuda.launch(b"faulty", 1, 1, 0)
def test_notices():
    cuda.synchronise()
"""


def run(*command, **details):
    words = list(map(str, command))
    done = subprocess.run(words, check=False, capture_output=True, text=True, **details)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def standin(product):
    product.variables["LD_LIBRARY_PATH"] = product.build / "tests/standin"
    return product.build / "tests/standin"


def assert_works(product, standin, command, files):
    assert re.fullmatch(r"launchtrace \d+\.\d+\.\d+\n", product.native(command, "--version").stdout)
    gated = product.native(command, "run", standin / "app", "launch", "faulty")
    assert (gated.status, "app.c:" in gated.stderr) == (1, True), gated.stderr
    assert "\\-\\-markers" in (files / "share/man/man1/launchtrace.1").read_text()
    for name in ("LICENSE", "NOTICES.md"):
        assert (files / "share/doc/launchtrace" / name).stat().st_size


def test_installation_and_find_package(product, standin):
    prefix, project = product.scratch / "prefix", product.scratch / "user"
    run("cmake", "--install", product.build, "--prefix", prefix)
    assert_works(product, standin, prefix / "bin/launchtrace", prefix)
    assert not (prefix / "lib/libtrace.so").exists(), "that name is another project's"

    project.mkdir()
    text = USER_PROJECT.format(standin=ROOT / "tests/standin", built=standin)
    (project / "CMakeLists.txt").write_text(text)
    run("cmake", "-S", project, "-B", project, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", project, env=product.environment())
    results = re.findall(r"#\d: (\w+) \.+[ *]+(\w+)", product.native("ctest", cwd=project).stdout)
    assert results == [("healthy", "Passed"), ("faulty", "Failed"), ("idle", "Passed")]


def test_tarball(product, standin):
    run("cpack", "--config", product.build / "CPackConfig.cmake", "-B", product.scratch)
    (archive,) = product.scratch.glob("*.tar.gz")
    with tarfile.open(archive) as opened:
        top = opened.getnames()[0].split("/")[0]
    run("tar", "xf", archive, cwd=product.scratch)
    product.prefix = (product.scratch / top).rename(product.scratch / "moved")
    assert_works(product, standin, product.command, product.prefix)
    assert product.traced(standin / "app", "launch", "faulty").kinds == ["kernel-fault"]
    for binary in (product.command, product.prefix / "lib/launchtrace/liblaunchtrace.so"):
        outside = re.findall(r"(\S+) => (?!\S*/moved/)", run("ldd", binary))
        assert set(outside) <= {
            "libc.so.6",
            "libm.so.6",
            "libdl.so.2",
            "libpthread.so.0",
            "libgcc_s.so.1",
        }
    assert list((product.prefix / "share/doc/launchtrace/licenses").glob("libunwind*"))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """A clean environment, with a wheel that was built from a git URL."""
    folder = tmp_path_factory.mktemp("wheel")
    source = folder / "source"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    run("git", "init", source)
    run("git", "add", ".", cwd=source)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "commit",
        "-m",
        "x",
        cwd=source,
    )
    run(sys.executable, "-m", "venv", folder / "venv")
    pip = folder / "venv/bin/pip"
    run(pip, "wheel", "--no-deps", "-w", folder, f"git+{source.as_uri()}")
    shutil.rmtree(source)
    run(pip, "install", *folder.glob("launchtrace-*.whl"), "pytest", "pytest-xdist")
    return folder / "venv"


def test_wheel(product, standin, environment):
    (files,) = environment.glob("lib/python3*/site-packages/launchtrace/native")
    assert_works(product, standin, environment / "bin/launchtrace", files)


@pytest.mark.parametrize("mode", ["plain", "xdist", "gated"])
@pytest.mark.usefixtures("standin")
def test_pytest_fails_the_test_that_launched(product, environment, mode):
    (product.scratch / "test_user.py").write_text(USER_TESTS)
    command = [environment / "bin/pytest", "--launchtrace", "-rA", *["-n", 2] * (mode == "xdist")]
    outcome = product.native(
        *[environment / "bin/launchtrace", "run"] * (mode == "gated"), *command
    )
    results = dict(
        pair[::-1] for pair in re.findall(r"^(PASSED|FAILED) \S+::test_(\w+)", outcome.stdout, re.M)
    )
    assert results == {
        "healthy": "PASSED",
        "refused": "FAILED",
        "launches": "FAILED",
        "notices": "PASSED",
    }
    assert re.search(r"test_launches +test_user.py:8", outcome.stdout)
    failures = outcome.stdout.partition("short test summary")[0]
    assert failures.count("error[launch-rejected]") == 1
    assert product.native(environment / "bin/pytest").status == 0


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.usefixtures("standin")
def test_pytest_fails_for_a_finding_outside_any_test(product, environment, workers):
    source = USER_TESTS.partition("def test_refused")[0] + 'cuda.launch(b"big", 1, 4096, 0)'
    (product.scratch / "test_user.py").write_text(source)
    outcome = product.native(environment / "bin/pytest", "--launchtrace", "-n", workers)
    assert (outcome.status, "failed no test" in outcome.stdout) == (1, True), outcome.stdout


@pytest.mark.usefixtures("standin")
def test_an_expected_failure_does_not_hide_a_finding(product, environment):
    marked = "import pytest\n@pytest.mark.xfail\ndef test_refused"
    (product.scratch / "test_user.py").write_text(USER_TESTS.replace("def test_refused", marked))
    outcome = product.native(environment / "bin/pytest", "--launchtrace", "-k", "refused")
    assert (outcome.status, "error[launch-rejected]" in outcome.stdout) == (1, True), outcome.stdout


def test_pytest_refuses_a_mistyped_variable(product, environment):
    variables = {"LAUNCHTRACE_FAILON": "warning"}
    outcome = product.native(environment / "bin/pytest", "--launchtrace", env=variables)
    assert (outcome.status, "did you mean LAUNCHTRACE_FAIL_ON?" in outcome.stderr) == (4, True)
