"""The installation, the tarball and the wheel each work outside the checkout."""

import re
import tarfile

from support.commands import run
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


def test_wheel(product, standin, environment):
    (files,) = environment.glob("lib/python3*/site-packages/launchtrace/native")
    assert_works(product, standin, environment / "bin/launchtrace", files)
